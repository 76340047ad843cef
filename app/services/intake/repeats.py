"""Recognising an exam that is sent again, by what was sent and whatever was corrected since."""

from sqlalchemy import bindparam, select, union

from app.analysis import kinds
from app.analysis.kinds.topography import Topography
from app.domain.access import Caller, Scope
from app.domain.errors import Conflict
from app.domain.inputs.filing import device_key
from app.services.exams import layers
from app.storage import exams
from app.storage.database import Session
from app.storage.tables import ExamRow, PatientAlias, PatientEye, SentExam

# The time as it was written counts too, since the clinic's time zone may have changed.
_SENT_THEN = select(SentExam.exam_id).where(
    SentExam.side == bindparam("side"),
    (SentExam.acquired_at == bindparam("at")) | (SentExam.time_as_sent == bindparam("as_sent")),
)
_NUMBERS = select(PatientAlias.id).filter_by(patient_id=bindparam("patient_id"))
_EYE = select(PatientEye.id).filter_by(patient_id=bindparam("patient_id"), side=bindparam("side"))
_CANDIDATES = union(
    select(ExamRow.id).filter_by(eye_id=_EYE.scalar_subquery(), acquired_at=bindparam("at")),
    _SENT_THEN.where(SentExam.number_id.in_(_NUMBERS)),
    _SENT_THEN.filter_by(
        number_id=None, clinic_id=bindparam("clinic_id"), content_sha256=bindparam("if_erased")
    ),
)


def find(
    session: Session,
    caller: Caller,
    inputs: kinds.Inputs,
    sent: SentExam,
    number: PatientAlias | None,
) -> ExamRow | None:
    """The exam that has, or was ever sent with, this patient, eye, time and content.

    If it was first sent under a number that has since been erased, any number may be that one.
    """
    is_distinctive = isinstance(inputs, Topography) or inputs.is_distinctive
    place = {
        "clinic_id": caller.clinic_id,
        "patient_id": number and number.patient_id,
        "side": sent.side,
        "at": sent.acquired_at,
        "as_sent": sent.time_as_sent,
        "if_erased": sent.content_sha256 if is_distinctive else "",
    }
    exam_ids = session.connection().scalars(_CANDIDATES, place).all()
    rows = [row for each in exam_ids if (row := exams.require(session, each)).kind == inputs.kind]
    if sent.amends:
        return _amended(session, caller, inputs, rows)
    rows.sort(key=lambda r: (r.eye.patient_id != place["patient_id"], r.excluded, r.received_at))
    for row in rows:
        contents = [each.content_sha256 for each in layers.sent_for(session, row)]
        if sent.content_sha256 in (row.content_sha256, *contents):
            return row
    return None


def identity(sent: SentExam) -> tuple[object, ...]:
    return sent.number, sent.side, sent.acquired_at.timestamp(), sent.content_sha256


def refuse_known_instance(session: Session, uid: str) -> None:
    """Refuses a DICOM instance already stored, which would be under two patients, eyes or dates."""
    if known := session.scalar(select(ExamRow.id).filter_by(instance_uid=uid).limit(1)):
        raise Conflict(
            "duplicate_instance",
            f"This DICOM instance is already exam {known}, with another patient, eye, time or "
            "content. Correct that exam instead.",
        )


def _amended(
    session: Session, caller: Caller, inputs: kinds.Inputs, rows: list[ExamRow]
) -> ExamRow | None:
    """The same device's exam that this amends. As a second exam, the two would be averaged."""

    def devices(row: ExamRow) -> set[str]:
        sent = (each.inputs.get("device") for each in layers.sent_for(session, row))
        return set(map(device_key, (row.device, *sent)))

    same = [row for row in rows if device_key(inputs.device) in devices(row)]
    is_own = all(exams.was_sent_by(session, row, caller.actor_id) for row in same)
    if same[1:] or not (is_own or caller.may(Scope.REVIEW)):
        raise Conflict(
            "not_corrected", "Several exams, or another key's, have that time. Use PATCH."
        )
    return next(iter(same), None)
