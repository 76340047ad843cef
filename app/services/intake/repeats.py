"""Recognises an exam that is sent again, even if the stored copy has been corrected since."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import UUID

from sqlalchemy import Executable, bindparam, null, select, union_all

from app.analysis import kinds
from app.domain.access import Caller, Scope
from app.domain.errors import Conflict
from app.domain.inputs.devices import Instance
from app.domain.inputs.filing import device_key
from app.domain.visual_field import STANDARD_LUMINANCE_ASB
from app.storage import exams, files
from app.storage.base import UtcDateTime
from app.storage.database import Session
from app.storage.tables import ExamRow, PatientAlias, PatientEye, SentExam

_IDENTITY = "number", "side", "acquired_at", "content_sha256"
_ANY_TIME_ZONE = timedelta(days=2)
_SENT = select(
    SentExam.exam_id, PatientAlias.patient_id, SentExam.side, SentExam.acquired_at,
    SentExam.time_as_sent, SentExam.request_sha256,
)  # fmt: skip
_TIMES = bindparam("earliest", type_=UtcDateTime), bindparam("latest", type_=UtcDateTime)
_CANDIDATES: Executable = union_all(
    select(ExamRow.id, PatientEye.patient_id, PatientEye.side, ExamRow.acquired_at, null(), null())
    .join(ExamRow.eye)
    .where(PatientEye.patient_id.in_(bindparam("patients")), ExamRow.acquired_at.between(*_TIMES)),
    _SENT.join(SentExam.number).where(
        PatientAlias.patient_id.in_(bindparam("patients")), SentExam.acquired_at.between(*_TIMES)
    ),
    _SENT.outerjoin(SentExam.number).where(
        SentExam.request_sha256.in_(bindparam("requests")),
        SentExam.clinic_id == bindparam("clinic_id"),
    ),
)
_LAYERS = select(SentExam).where(SentExam.exam_id.in_(bindparam("ids"))).order_by(SentExam.position)


class Earlier:
    """The stored exams that a batch of new uploads might duplicate, loaded in a few queries."""

    def __init__(self, session: Session, arriving: Sequence[tuple[SentExam, UUID | None]]) -> None:
        self._exams = defaultdict[Hashable, dict[ExamRow, None]](dict)
        self.sent = defaultdict[UUID, list[SentExam]](list)
        wanted = {key for sent, patient_id in arriving for key in _keys_of(sent, patient_id)}
        asked = {
            "patients": list({patient_id for _, patient_id in arriving if patient_id}),
            "requests": [sent.request_sha256 for sent, _ in arriving],
            "clinic_id": session.clinic_id,
            "earliest": min(sent.acquired_at for sent, _ in arriving) - _ANY_TIME_ZONE,
            "latest": max(sent.acquired_at for sent, _ in arriving) + _ANY_TIME_ZONE,
        }
        found = session.connection().execute(_CANDIDATES, asked)
        pairs = [(key, row[0]) for row in found for key in _keys(*row[1:]) if key in wanted]
        if ids := list({exam_id for _, exam_id in pairs}):
            rows = {row.id: row for row in session.by_ids(ExamRow, ids)}
            for key, exam_id in pairs:
                self._exams[key][rows[exam_id]] = None
            for sent in session.scalars(_LAYERS, {"ids": ids}):
                self.sent[sent.exam_id].append(sent)

    def like(self, sent: SentExam, patient_id: UUID | None) -> list[ExamRow]:
        return list(
            {row: None for k in _keys_of(sent, patient_id) for row in self._exams.get(k, ())}
        )


def _keys_of(sent: SentExam, patient_id: UUID | None) -> tuple[Hashable, ...]:
    return _keys(patient_id, sent.side, sent.acquired_at, sent.time_as_sent, sent.request_sha256)


def _keys(
    patient_id: UUID | None, side: str, at: datetime, as_sent: str | None, request: str | None
) -> tuple[Hashable, ...]:
    """The keys by which an upload is recognised as a repeat of an earlier one.

    One is the request's hash, which still matches after a patient's id is erased. The others are
    the patient, eye and time: once in UTC, and once as sent, in case the clinic's time zone
    changed.
    """
    times = (at.astimezone(UTC), as_sent and as_sent.removesuffix("+00:00")) if patient_id else ()
    return request, *((patient_id, side, time) for time in times)


def find(
    session: Session,
    caller: Caller,
    known: Earlier,
    kind: str,
    sent: SentExam,
    patient_id: UUID | None,
) -> ExamRow | None:
    """Finds the stored exam that an upload repeats or amends, even one that a reviewer corrected.

    An exam that a reviewer moved to another patient or eye is never amended by an upload.
    """
    rows = [row for row in known.like(sent, patient_id) if row.kind == kind]
    there = [row for row in rows if (row.eye.patient_id, row.eye.side) == (patient_id, sent.side)]
    rows.sort(key=lambda row: (row not in there, row.excluded, row.received_at))
    earlier = {row: known.sent[row.id] for row in rows}
    if sent.amends and not any(
        s[-1].request_sha256 == sent.request_sha256 for s in earlier.values()
    ):
        device = device_key(sent.inputs.get("device"))
        named = {r: [r.device, *(s.inputs.get("device") for s in earlier[r])] for r in there}
        if same := [row for row in there if device in map(device_key, named[row])]:
            return _exam_to_amend(session, caller, same)
    sent.amends = False
    for row in rows:
        hashes = {each for s in earlier[row] for each in (s.content_sha256, s.request_sha256)}
        if {sent.content_sha256, sent.request_sha256} & {row.content_sha256, *hashes}:
            return row
    return None


def find_current(known: Earlier, sent: SentExam, patient_id: UUID | None) -> ExamRow | None:
    """Finds a stored exam that, after any corrections, is identical to an upload."""
    wanted = patient_id, sent.side, sent.acquired_at, sent.content_sha256
    for row in known.like(sent, patient_id):
        if (row.eye.patient_id, row.eye.side, row.acquired_at, row.content_sha256) == wanted:
            return row
    return None


def is_known(sent: SentExam, earlier: list[SentExam]) -> bool:
    """True if an exam was sent before with the same patient id, eye, time and content."""
    return any(
        each.request_sha256 == sent.request_sha256
        or all(getattr(each, name) == getattr(sent, name) for name in _IDENTITY)
        for each in earlier
    )


def has_same_inputs(sent: SentExam, number: PatientAlias | None, earlier: list[SentExam]) -> bool:
    """True if an earlier upload had the same patient id, eye, time, data and other input fields."""

    def stated(layer: SentExam) -> dict[str, object]:
        filing = {"patient_id": "any", "eye": layer.side, "acquired_at": sent.acquired_at}
        given = {name: value for name, value in layer.inputs.items() if value is not None}
        return kinds.inputs(given | filing).model_dump(exclude={"backfill", "birth_date"})

    return any(
        (number, sent.side, sent.acquired_at) == (each.number, each.side, each.acquired_at)
        and sent.content_sha256 == each.content_sha256
        and stated(each) == stated(sent)
        for each in earlier
    )


def drop_descriptive_fields(sent: SentExam, instance: Instance, first: SentExam) -> None:
    """Keeps a resent exam from counting as changed when it only adds details such as the operator.

    That happens when the same exam is sent in a second file format.
    """
    names = {"operator", "device_hemifield", "patient_name", "sex", "unused"}
    # Only an exam's first file is kept.
    names.add("has_printout")
    names |= {"birth_date"} if "age_years" in first.inputs else set()
    if sent.inputs.get("max_luminance_asb") == STANDARD_LUMINANCE_ASB:
        names.add("max_luminance_asb")
    added = (names & instance.fields.keys()) - first.inputs.keys()
    sent.inputs = {name: value for name, value in sent.inputs.items() if name not in added}


def find_by_dicom_uid(
    session: Session, uid: str, sent: SentExam, number: PatientAlias | None, path: Path | None
) -> ExamRow | None:
    """Finds the stored exam with this DICOM instance UID.

    Raises `Conflict` if the upload names another patient, eye or date, or has other content. One
    exam would otherwise be filed twice.
    """
    if (known := session.first(ExamRow, instance_uid=uid)) is None:
        return None
    first = session.require(SentExam, "exam", exam_id=known.id, position=0)
    filings = (first.number, first.side, first.acquired_at), (number, sent.side, sent.acquired_at)
    if (
        number
        and path
        and filings[0] == filings[1]
        and files.is_same(session, first.submission, path)
    ):
        return known
    raise Conflict(
        "duplicate_instance",
        f"This DICOM instance is already stored as exam {known.id}, but with a different patient, "
        "eye, time or content. Correct that exam instead.",
    )


def _exam_to_amend(session: Session, caller: Caller, same: list[ExamRow]) -> ExamRow:
    if same[1:] or not (
        caller.may(Scope.REVIEW) or exams.was_sent_by(session, same[0], caller.actor_id)
    ):
        raise Conflict(
            "not_corrected",
            "The amended values match several exams, or an exam sent with another API key. "
            "Correct the right exam with PATCH.",
        )
    return same[0]
