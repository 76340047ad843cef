"""The syntax of FHIR's search parameters."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, tzinfo

from dateutil.relativedelta import relativedelta

_DATE = re.compile(
    r"(eq|ne|gt|lt|ge|le|sa|eb)?(\d{4})(?:-(\d\d)(?:-(\d\d)"
    r"(?:T(\d\d):(\d\d)(?::(\d\d)(?:\.(\d{1,9}))?)?(Z|[-+ ]\d\d:\d\d)?)?)?)?",
    re.ASCII,
)
_STEPS = "years", "months", "days", "hours", "minutes", "seconds"


@dataclass(frozen=True)
class Span:
    """A date means all of its year, month, day, minute or second: from `start` to before `end`."""

    prefix: str
    start: datetime
    end: datetime


def alternatives(value: str) -> list[str]:
    """The values between commas, of which any may match. Their escapes stay."""
    return re.findall(r"(?:\\.|[^,])+", value)


def unescaped(value: str) -> str:
    return re.sub(r"\\([\\,|$])", r"\1", value)


def token(value: str) -> tuple[str | None, str]:
    """The system, or None if any will do, and the code, which is empty if any will do."""
    if found := re.fullmatch(r"((?:\\.|[^|\\])*)\|(.*)", value):
        return unescaped(found[1]), unescaped(found[2])
    return None, unescaped(value)


def span(value: str, zone: tzinfo) -> Span:
    """A time with no zone is in `zone`. An unescaped + reaches us as a space."""
    if not (found := _DATE.fullmatch(value)):
        raise ValueError
    prefix, *stated, fraction, offset = found.groups()
    parts = [int(each) for each in stated if each]
    year, month, day, hour, minute, second = parts + [1, 1, 1, 0, 0, 0][len(parts) :]
    own = datetime.strptime(offset.replace(" ", "+"), "%z").tzinfo if offset else zone
    micro = int((fraction or "0")[:6].ljust(6, "0"))
    start = datetime(year, month, day, hour, minute, second, micro, own)
    step = relativedelta(**{_STEPS[len(parts) - 1]: 1})
    end = start + (timedelta(microseconds=10 ** max(6 - len(fraction), 0)) if fraction else step)
    end.astimezone(UTC), start.astimezone(UTC)  # These raise at the ends of the calendar.
    return Span(prefix or "eq", start, end)
