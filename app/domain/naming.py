"""Finds mentions of a patient in free text, such as file paths, when the patient is erased."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from app.domain import names
from app.domain.inputs.filing import trimmed

ERASED = "(erased)"
_DATES = "%Y %m %d", "%d %m %Y", "%m %d %Y", "%Y%m%d", "%d%m%Y", "%m%d%Y", "%d %b %Y", "%d %m %y"


@dataclass(frozen=True)
class Naming:
    """The record numbers, names and birth dates by which free text may refer to one patient."""

    numbers: tuple[str, ...]
    phrases: tuple[str, ...]

    @classmethod
    def of(
        cls, numbers: Iterable[str], people: Iterable[tuple[str | None, date | None]]
    ) -> "Naming":
        numbers = sorted({each for number in numbers for each in (number, trimmed(number))})
        phrases = set(map(_plain, identifying(numbers)))
        for name, born in people:
            words = _plain(name or "").split()
            phrases |= {word for word in words if len(word) > 2}
            phrases |= {gap.join(words[::way]) for gap in ("", " ") for way in (1, -1) if words}
            phrases |= {_plain(f"{born:{form}}") for form in _DATES if born}
        return cls(tuple(numbers), tuple(sorted(phrases)))

    def is_in(self, text: str | None) -> bool:
        """True if the text mentions the patient's record number, name or birth date.

        Matching is loose, because a false match only erases text such as a file name.
        """
        return bool(text and self._pattern.search(_plain(text)))

    def is_of(self, number: str, name: str | None) -> bool:
        """True if a record number is this patient's, or is similar and has the same name."""
        is_alike = names.loosely(number) in map(names.loosely, self.numbers)
        return trimmed(number) in self.numbers or (is_alike and self.is_in(name))

    def cleared(self, text: str | None) -> str | None:
        return ERASED if self.is_in(text) else text

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        # Paths run a first and a last name together, so a long word counts inside another too.
        inside = {p for p in self.phrases if p.isalpha() and (len(p) > 4 or not p.isascii())}
        each = (p if p in inside else rf"\b{re.escape(p)}\b" for p in self.phrases)
        return re.compile("|".join(each) or "(?!)")


def without_issuer(numbers: Iterable[str]) -> list[str]:
    """Record numbers without their HL7 issuer suffix (^^^ISSUER), the longest first."""
    bare = {trimmed(number.split("^^^")[0] or number) for number in numbers}
    return sorted(bare, key=len, reverse=True)


def identifying(numbers: Iterable[str]) -> list[str]:
    """Drops record numbers so short that, in free text, they could be a count or a year."""
    return [each for each in without_issuer(numbers) if len(each) > (4 if each.isdigit() else 2)]


def _plain(text: str) -> str:
    return names.loosely(names.unaccented(text))
