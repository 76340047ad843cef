"""Finding patients who may be registered twice, under record numbers that look alike.

Two numbers look alike if they differ only in spaces, case, punctuation or leading zeros.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from sqlalchemy import Row, bindparam, select
from sqlalchemy.orm import aliased

from app.domain import names
from app.domain.inputs.filing import trimmed
from app.storage.database import Session
from app.storage.tables import Patient, PatientAlias, PatientEye

MOST = 200

_OTHER, _OTHER_PATIENT = aliased(PatientAlias), aliased(Patient)
_PAIRS = (
    select(
        PatientAlias.external_id, Patient.name, Patient.birth_date, Patient.id,
        _OTHER.external_id, _OTHER_PATIENT.name, _OTHER_PATIENT.birth_date, _OTHER.patient_id,
    )
    .join(Patient, Patient.id == PatientAlias.patient_id)
    .join(_OTHER, _OTHER.loose == PatientAlias.loose)
    .join(_OTHER_PATIENT, _OTHER_PATIENT.id == _OTHER.patient_id)
    .where(_OTHER.clinic_id == PatientAlias.clinic_id, _OTHER.patient_id != PatientAlias.patient_id)
)  # fmt: skip
_OF_A_PATIENT = _PAIRS.where(PatientAlias.patient_id == bindparam("patient_id")).limit(MOST)


@dataclass(frozen=True)
class Pair:
    """Two patients whose record numbers look alike, such as B-007 and b7.

    `may_be_one` is true if the patients may be the same person. That is so if their names and birth
    dates do not conflict, or if their record numbers differ only in surrounding spaces.
    """

    number: str
    other_number: str
    patient: UUID
    other_patient: UUID
    may_be_one: bool

    @property
    def in_order(self) -> list[str]:
        """This pair's record numbers, with the likely mistake first.

        The mistake is the one with surrounding spaces, or else the shorter one (7, not 007).
        """
        return sorted([self.number, self.other_number], key=lambda n: (trimmed(n) == n, len(n), n))

    @classmethod
    def of(cls, row: Row[*tuple[Any, ...]]) -> "Pair":
        number, name, born, patient, other, other_name, other_born, other_patient = row
        # A sender cannot tell such numbers apart, so the pair must be settled in any case.
        only_padded = trimmed(number) == trimmed(other)
        is_apart = names.are_apart((name, born), (other_name, other_born))
        return cls(number, other, patient, other_patient, only_padded or not is_apart)


def near(session: Session, patient_id: UUID) -> list[Pair]:
    """Finds the patients with record numbers like this patient's, whatever their names."""
    found = session.connection().execute(_OF_A_PATIENT, {"patient_id": patient_id})
    return list(map(Pair.of, found))


def of_patient(session: Session, patient_id: UUID) -> list[Pair]:
    return [pair for pair in near(session, patient_id) if pair.may_be_one]


def in_the_clinic(session: Session) -> list[Pair]:
    """Returns the pairs of patients in the clinic who may be one person registered twice.

    Only patients whom a background job has flagged with `on_record_twice` are checked.
    """
    flagged = select(PatientEye.patient_id).where(PatientEye.on_record_twice.is_(True))
    found = session.execute(_PAIRS.where(PatientAlias.patient_id.in_(flagged)).limit(10 * MOST))
    pairs = {frozenset([p.number, p.other_number]): p for p in map(Pair.of, found) if p.may_be_one}
    return sorted(pairs.values(), key=lambda pair: pair.in_order)[:MOST]


def eyes_of(session: Session, pairs: Iterable[Pair]) -> set[UUID]:
    whose = PatientEye.patient_id.in_({pair.other_patient for pair in pairs})
    return set(session.scalars(select(PatientEye.id).where(whose)))
