"""Exams and histories as FHIR bundles, and Observations as exams."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any
from uuid import UUID, uuid5

from sqlalchemy import select
from sqlalchemy.orm import Session

from app.domain.access import Caller, Scope
from app.domain.errors import Conflict
from app.domain.exam import Exam, Page
from app.domain.eye import Eye
from app.domain.inputs.filing import acquisition_time
from app.domain.inputs.measurements import MeasurementFields
from app.domain.job import Queue
from app.formats.fhir.codes import Json
from app.formats.fhir.observations import ObservationOrBundle, measurements_of
from app.formats.fhir.resources import WITHDRAWN, Report, Subject, bundle
from app.reports.views import ExamView, EyeView
from app.services.access import audit, clinics
from app.services.exams.lookup import find, view
from app.services.history import histories
from app.services.intake import uploads
from app.services.outputs import fhir_reports, views
from app.services.runtime.context import Context
from app.storage import exams, patients
from app.storage.base import now
from app.storage.tables import ExamRow, Misfiling, Patient, PatientEye


@dataclass(frozen=True)
class ExamExport:
    """All but its PDF, which is drawn in another process."""

    view: ExamView
    fields: exams.Fields
    report: Report
    withdrawn: list[Json]

    def bundle(self, pdf: bytes | None) -> Json:
        return bundle(fhir_reports.of_exam(self.report, self.view, pdf) + self.withdrawn)


@dataclass(frozen=True)
class EyeExport:
    view: EyeView
    report: Report
    others: list[Json]

    def bundle(self, pdf: bytes) -> Json:
        return bundle(fhir_reports.of_history(self.report, self.view, pdf) + self.others)


def of_exam(context: Context, caller: Caller, exam_id: UUID) -> ExamExport:
    with audit.reading(context, caller, "fhir.read", exam_id) as session:
        row, system = find(session, exam_id), clinics.identifier_system(session, caller)
        found = views.exam_view(session, caller, row)
        misfilings = session.scalars(select(Misfiling).filter_by(exam_id=exam_id)).all()
        withdrawn = _withdrawn(session, caller, misfilings, system)
        return ExamExport(found, exams.fields_of(row), _report(row, found, system), withdrawn)


def of_eye(context: Context, caller: Caller, patient_id: str, side: Eye) -> EyeExport:
    """With the latest exam of each kind, and the retraction of any that was misfiled here."""
    with audit.reading(context, caller, "fhir.read") as session:
        eye = histories.find_eye(session, patient_id, side)
        found, system = (
            views.eye_view(session, caller, eye),
            clinics.identifier_system(session, caller),
        )
        misfilings = session.scalars(select(Misfiling).filter_by(eye_id=eye.id)).all()
        others = [
            resource
            for each in found.latest
            for resource in fhir_reports.of_exam(
                _report(find(session, each.exam.id), each, system), each, None
            )
        ]
        others += _withdrawn(session, caller, misfilings, system)
    histories.mend(context, caller, eye.id, found.history)
    statuses = {fhir_reports.status_of(exam) for exam in found.exams.values() if not exam.excluded}
    status = "final" if statuses == {"final"} and found.history.up_to_date else "preliminary"
    status = "amended" if misfilings or "amended" in statuses else status
    as_of = found.history.progression.as_of
    return EyeExport(found, Report(eye.id, _subject(eye, system), side, status, as_of), others)


def accept(
    context: Context, caller: Caller, sent: ObservationOrBundle, defaults: Mapping[str, Any]
) -> Page[Exam]:
    """All of them or none."""
    with audit.changing(context, caller, "exam.sent") as session:
        found = measurements_of(sent, clinics.identifier_system(session, caller), defaults)
        later = bool(defaults.get("backfill"))
        context.throttle.count_exams(
            session, Queue.BACKFILL if later else Queue.SCORING, len(found)
        )
        numbers = sorted({each.patient_id for each, _ in found})
        locked = {number: patients.lock_or_create(session, number) for number in numbers}
        rows = []
        for each, corrects in found:
            patient, arrival = locked[each.patient_id], uploads.Arrival.of(each)
            if corrects and (earlier := _corrected(session, caller, patient, each)):
                arrival = replace(arrival, sha256=earlier.content_sha256)
            rows.append(uploads.take_in(session, caller, patient, arrival, later=later)[0])
        session.flush()
        return Page(items=[view(session, caller, find(session, row.id)) for row in rows])


def _corrected(
    session: Session, caller: Caller, patient: Patient, sent: MeasurementFields
) -> ExamRow | None:
    """As a second exam, a correction would be averaged with the value that it corrects."""
    when = acquisition_time(sent.acquired_at, caller.timezone, now())
    rows = exams.of_eye(session, patients.eye_of(session, patient, sent.eye).id)
    same = [r for r in rows if (r.kind, r.acquired_at, r.device) == (sent.kind, when, sent.device)]
    is_own = caller.may(Scope.REVIEW) or all(
        exams.was_sent_by(session, r, caller.key_id) for r in same
    )
    if same[1:] or not is_own:
        raise Conflict(
            "not_corrected", "Several exams, or another key's, have that time. Use PATCH."
        )
    return next(iter(same), None)


def _report(row: ExamRow, found: ExamView, system: str) -> Report:
    subject, status = _subject(row.eye, system), fhir_reports.status_of(found.exam)
    return Report(
        _root(row.id, row.filing), subject, found.exam.eye, status, found.exam.acquired_at
    )


def _withdrawn(
    session: Session, caller: Caller, misfilings: Iterable[Misfiling], system: str
) -> list[Json]:
    resources = []
    for each in misfilings:
        found = views.exam_view(session, caller, find(session, each.exam_id))
        root, subject = _root(each.exam_id, each.filing), _subject(each.eye, system)
        report = Report(root, subject, Eye(each.eye.side), WITHDRAWN, found.exam.acquired_at)
        resources += fhir_reports.of_exam(report, found, None)
    return resources


def _root(exam_id: UUID, filing: int) -> UUID:
    """Under another patient an exam gets new ids, so that the old ones can be retracted."""
    return uuid5(exam_id, str(filing))


def _subject(eye: PatientEye, system: str) -> Subject:
    return Subject(eye.patient_id, system, eye.patient.external_id)
