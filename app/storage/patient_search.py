"""Finding patients by part of a record number or name, without reading every patient.

An index holds substrings of each number and name. To halve its size, it keeps only the substrings
that start at an even position. A search therefore tries each word both with and without its first
letter.
"""

from collections.abc import Collection, Iterable
from uuid import UUID

from sqlalchemy import CompoundSelect, bindparam, delete, select, union_all

from app.domain.names import for_search, searchable
from app.storage.database import Session
from app.storage.tables import Patient, PatientAlias, SearchKey

_KEY_LETTERS = 12
_MOST_CANDIDATES = 500
_STARTING_WITH = (
    select(SearchKey.patient_id)
    .where(SearchKey.clinic_id == bindparam("clinic_id"))
    .where(SearchKey.key.between(bindparam("low"), bindparam("high")))
    .limit(_MOST_CANDIDATES)
)


def add_keys(session: Session, texts: Iterable[tuple[UUID, str]]) -> None:
    """Adds search keys for pairs of (patient id, text). The text must already be normalised."""
    keys = {
        (text[start : start + _KEY_LETTERS].encode(), patient_id)
        for patient_id, text in texts
        for start in range(0, len(text), 2)
    }
    session.insert_all(SearchKey, [{"key": key, "patient_id": own} for key, own in keys])


def rewrite_keys(session: Session, people: Collection[Patient]) -> None:
    """Rebuilds patients' search keys. Call it when their names or record numbers change."""
    ids = [each.id for each in people]
    session.execute(delete(SearchKey).where(SearchKey.patient_id.in_(ids)))
    numbers = select(PatientAlias.patient_id, PatientAlias.folded)
    texts = [(each.id, each.folded_name) for each in people]
    texts += session.execute(numbers.where(PatientAlias.patient_id.in_(ids))).all()
    add_keys(session, ((own, text) for own, text in texts if text))


def matching(session: Session, search: str) -> CompoundSelect[UUID]:
    """Returns a query for the patients whose record number or name matches the search text."""
    wanted = for_search(search.strip())
    words = searchable(wanted).replace(",", " ").split() or [wanted]
    by_number = select(PatientAlias.patient_id).where(
        PatientAlias.folded.contains(wanted, autoescape=True)
    )
    by_name = select(Patient.id).where(
        *(Patient.folded_name.contains(word, autoescape=True) for word in words)
    )
    if (few := _candidates(session, words)) is not None:
        by_name = by_name.where(Patient.id.in_(few))
    if words != wanted.split():
        few = _candidates(session, wanted.split() or [wanted])
    if few is not None:
        by_number = by_number.where(PatientAlias.patient_id.in_(few))
    return union_all(by_number, by_name)


def _candidates(session: Session, words: list[str]) -> set[UUID] | None:
    """Uses the index to narrow a search down to a few patients.

    Each search word is tried, longest first, until one is rare enough. Returns None if none is.
    """
    for word in sorted(words, key=len, reverse=True)[:4]:
        end = word[-_KEY_LETTERS:]
        found = [_starting_with(session, start) for start in (end, end[1:])]
        if all(len(each) < _MOST_CANDIDATES for each in found):
            return {patient_id for each in found for patient_id in each}
    return None


def _starting_with(session: Session, start: str) -> list[UUID]:
    # No byte of UTF-8 is as high as FF.
    span = {"clinic_id": session.clinic_id, "low": start.encode(), "high": start.encode() + b"\xff"}
    return list(session.connection().scalars(_STARTING_WITH, span))
