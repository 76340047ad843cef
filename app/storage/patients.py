"""Finding, adding and locking patients, their record numbers and their eyes."""

from collections.abc import Sequence
from uuid import UUID, uuid4

from sqlalchemy import Executable, bindparam, select, union_all

from app.domain.errors import Conflict
from app.domain.eye import Eye
from app.domain.inputs.filing import trimmed
from app.domain.names import for_search, loosely
from app.storage import patient_search
from app.storage.base import Json
from app.storage.database import Session
from app.storage.tables import MergeRow, Patient, PatientAlias, PatientEye

_SPELLINGS: Executable = union_all(
    select(PatientAlias.id).where(
        PatientAlias.clinic_id == bindparam("clinic_id"),
        PatientAlias.external_id.in_(bindparam("numbers")),
    ),
    select(PatientAlias.id).where(PatientAlias.trimmed.in_(bindparam("numbers"))),
)
_LOCK = select(Patient.id).filter_by(id=bindparam("patient_id")).with_for_update(key_share=True)
_EYE = (
    select(PatientEye).filter_by(id=bindparam("eye_id")).execution_options(populate_existing=True)
)
_EYES = select(PatientEye).filter_by(patient_id=bindparam("patient_id")).order_by(PatientEye.side)
_LOCK_OWNER = (
    select(Patient.id)
    .filter_by(id=select(PatientEye.patient_id).filter_by(id=bindparam("eye_id")).scalar_subquery())
    .with_for_update(key_share=True)
)


def spellings(session: Session, *numbers: str) -> Sequence[PatientAlias]:
    """Returns the stored record numbers that match `numbers` if surrounding spaces are ignored."""
    asked = {"clinic_id": session.clinic_id, "numbers": list(map(trimmed, numbers))}
    return session.by_ids(PatientAlias, session.connection().scalars(_SPELLINGS, asked).all())


def find_number(session: Session, number: str) -> PatientAlias | None:
    return meant(number, spellings(session, number))


def meant(number: str, every: Sequence[PatientAlias]) -> PatientAlias | None:
    """Picks the stored record number that `number` refers to, preferring an exact match."""
    exact = [alias for alias in every if alias.external_id == number]
    found = [alias for alias in every if not alias.exact_only]
    if not exact and len({alias.patient_id for alias in found}) > 1:
        raise several_patients()
    return next(iter(exact or found), None)


def find_id(session: Session, number: str) -> UUID | None:
    return alias.patient_id if (alias := find_number(session, number)) else None


def require(session: Session, number: str) -> Patient:
    return session.require(Patient, "patient", id=find_id(session, number))


def numbers_of(session: Session, patient_id: UUID) -> set[str]:
    """Returns all of one patient's record numbers, including those from before a merge."""
    return set(session.scalars(select(PatientAlias.external_id).filter_by(patient_id=patient_id)))


def several_patients() -> Conflict:
    return Conflict(
        "several_patients",
        "The patient id matches several patients. If they are one person, merge them.",
    )


def lock(session: Session, patient_id: UUID) -> None:
    """Locks a patient's row until the commit, so that changes to their exams run one at a time."""
    session.lock_rows(_LOCK, {"patient_id": patient_id})


def lock_number(session: Session, number: str) -> None:
    """Locks a record number, so that two requests cannot both create a patient with it.

    The second insert would fail, and PostgreSQL's error log would then reveal the number.
    """
    if session.dialect == "sqlite":
        return
    session.lock(f"patient {trimmed(number)}")
    if alias := find_number(session, number):
        lock(session, alias.patient_id)


def add(session: Session, number: str) -> PatientAlias:
    insert(session, [new := new_number(number, spellings(session, number))])
    return session.get_one(PatientAlias, new.id)


def lock_or_add(session: Session, number: str) -> Patient:
    lock_number(session, number)
    alias = find_number(session, number) or add(session, number)
    return session.get_one(Patient, alias.patient_id, populate_existing=True)


def new_number(number: str, every: Sequence[PatientAlias]) -> PatientAlias:
    """Builds the database row for a new patient's record number.

    Surrounding spaces are trimmed, unless that would give another patient's number.
    """
    bare = trimmed(number)
    stored = number if any(alias.external_id == bare for alias in every) else bare
    padded = None if stored == bare else bare
    return PatientAlias(id=uuid4(), external_id=stored, patient_id=uuid4(), trimmed=padded)


def insert(session: Session, numbers: Sequence[PatientAlias]) -> None:
    """Inserts new record numbers, and a new patient for each."""
    named = [{"id": each.patient_id, "external_id": each.external_id} for each in numbers]
    session.insert_all(Patient, named)
    columns = "id", "external_id", "patient_id", "trimmed", "issuer"
    rows: list[Json] = [
        {column: getattr(each, column) for column in columns}
        | {"folded": for_search(each.external_id), "loose": loosely(each.external_id)}
        for each in numbers
    ]
    session.insert_all(PatientAlias, rows)
    patient_search.add_keys(session, ((row["patient_id"], row["folded"]) for row in rows))


def eye_of(session: Session, patient_id: UUID, side: Eye) -> PatientEye:
    """Returns a patient's right or left eye, adding the row if needed. Lock the patient first."""
    if (eye := session.first(PatientEye, patient_id=patient_id, side=side)) is None:
        session.add(eye := PatientEye(patient_id=patient_id, side=side))
        session.flush()
    return eye


def lock_eye(session: Session, eye_id: UUID) -> PatientEye | None:
    """Locks the patient whom an eye belongs to, and then reads the eye's row afresh."""
    session.lock_rows(_LOCK_OWNER, {"eye_id": eye_id})
    return session.scalar(_EYE, {"eye_id": eye_id})


def eyes(session: Session, patient_id: UUID) -> list[PatientEye]:
    return list(session.scalars(_EYES, {"patient_id": patient_id}))


def merges(session: Session, patient_id: UUID) -> list[MergeRow]:
    """Returns the merges of other records into a patient that can be undone, the latest first."""
    own = select(MergeRow).join(MergeRow.number).where(PatientAlias.patient_id == patient_id)
    return list(session.scalars(own.order_by(MergeRow.created_at.desc())))
