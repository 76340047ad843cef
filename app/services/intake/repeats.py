"""Recognising an exam that is sent again, by what was sent and whatever was corrected since."""

from sqlalchemy import bindparam, select, union

from app.domain.access import Caller, Scope
from app.domain.errors import Conflict
from app.domain.inputs.filing import device_key
from app.services.exams import layers
from app.storage import exams
from app.storage.database import Session
from app.storage.tables import ExamRow, PatientAlias, PatientEye, SentExam

_IDENTITY = "number", "side", "acquired_at", "content_sha256"
_NUMBERS = select(PatientAlias.id).filter_by(patient_id=bindparam("patient_id"))
_EYE = select(PatientEye.id).filter_by(patient_id=bindparam("patient_id"), side=bindparam("side"))
_CANDIDATES = union(
    select(ExamRow.id).filter_by(eye_id=_EYE.scalar_subquery(), acquired_at=bindparam("at")),
    select(SentExam.exam_id).where(
        SentExam.number_id.in_(_NUMBERS),
        SentExam.side == bindparam("side"),
        # The time as it was written counts too, since the clinic's time zone may have changed.
        (SentExam.acquired_at == bindparam("at")) | (SentExam.time_as_sent == bindparam("as_sent")),
    ),
    # The very same request is known even after the number that it was sent under is erased.
    select(SentExam.exam_id).filter_by(
        clinic_id=bindparam("clinic_id"), request_sha256=bindparam("request")
    ),
)


def find(
    session: Session, caller: Caller, kind: str, sent: SentExam, number: PatientAlias | None
) -> ExamRow | None:
    """The exam that has, or was ever sent with, this patient, eye, time and content.

    New values never follow an exam to another patient or eye: they may be the first one's own.
    """
    own = {"patient_id": number and number.patient_id, "side": sent.side}
    asked = {"at": sent.acquired_at, "as_sent": sent.time_as_sent, "request": sent.request_sha256}
    exam_ids = session.connection().scalars(
        _CANDIDATES, own | asked | {"clinic_id": caller.clinic_id}
    )
    rows = [row for each in exam_ids.all() if (row := exams.require(session, each)).kind == kind]
    there = [row for row in rows if (row.eye.patient_id, row.eye.side) == tuple(own.values())]
    rows.sort(key=lambda row: (row not in there, row.excluded, row.received_at))
    earlier = {row: layers.of(session, row, SentExam) for row in rows}
    if sent.amends and not any(
        s[-1].request_sha256 == sent.request_sha256 for s in earlier.values()
    ):
        device = device_key(sent.inputs.get("device"))
        named = {r: [r.device, *(s.inputs.get("device") for s in earlier[r])] for r in there}
        if same := [row for row in there if device in map(device_key, named[row])]:
            return _only_one(session, caller, same)
    sent.amends = False
    for row in rows:
        hashes = {each for s in earlier[row] for each in (s.content_sha256, s.request_sha256)}
        if {sent.content_sha256, sent.request_sha256} & {row.content_sha256, *hashes}:
            return row
    return None


def is_known(sent: SentExam, earlier: list[SentExam]) -> bool:
    """Whether the exam has been sent under this number, eye, time and content before."""
    return any(
        each.request_sha256 == sent.request_sha256
        or all(getattr(each, name) == getattr(sent, name) for name in _IDENTITY)
        for each in earlier
    )


def refuse_known_instance(session: Session, uid: str) -> None:
    """Refuses a DICOM instance already stored, which would be under two patients, eyes or dates."""
    if known := session.scalar(select(ExamRow.id).filter_by(instance_uid=uid).limit(1)):
        raise Conflict(
            "duplicate_instance",
            f"This DICOM instance is already exam {known}, with another patient, eye, time or "
            "content. Correct that exam instead.",
        )


def _only_one(session: Session, caller: Caller, same: list[ExamRow]) -> ExamRow:
    """The exam that an amendment is for. As a second exam, the two would be averaged."""
    if same[1:] or not (
        caller.may(Scope.REVIEW) or exams.was_sent_by(session, same[0], caller.actor_id)
    ):
        raise Conflict(
            "not_corrected", "Several exams, or another key's, have that time. Use PATCH."
        )
    return same[0]
