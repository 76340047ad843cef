"""Stores and corrects exams that a person types into a web form."""

from collections.abc import Mapping, Sequence
from uuid import UUID

from sqlalchemy import select

from app.analysis.measurements.measurement import Measurement
from app.domain.access import Caller
from app.domain.errors import Conflict
from app.domain.exam import Exam
from app.domain.inputs.corrections import ExamPatch
from app.domain.inputs.parsing import parse_stated
from app.domain.job import Queue
from app.formats import typed_in
from app.services.exams import corrections, lookup, ownership
from app.services.intake import submissions
from app.services.intake.submissions import Arrival, Taken
from app.services.runtime.context import Context
from app.services.runtime.stale_forms import Shown, require_unchanged
from app.storage import exams
from app.storage.database import Session
from app.storage.tables import ExamRow


def add(
    context: Context,
    caller: Caller,
    typed: Measurement,
    same_day: str | None,
) -> Exam:
    """Stores a typed-in exam.

    If the eye has a similar exam on that day, `same_day` must be `replace` or `keep` (keep both).
    """

    def settle(session: Session, taken: Sequence[Taken]) -> Exam:
        own = exams.require(session, taken[0].exam_id)
        earlier = _alike(session, own, typed)
        if earlier and same_day == "replace":
            ownership.require_may_correct(session, caller, ExamRow.id == earlier.id)
            if lost := _only_in(earlier, typed):
                raise Conflict(
                    "same_day",
                    f"Nothing is saved yet: replacing the earlier exam would drop {lost}. Keep "
                    "both, or edit the earlier one on its own page.",
                )
            corrections.exclude(session, caller, [earlier], "The exam was typed in again.")
        elif earlier and same_day != "keep":
            raise Conflict(
                "same_day",
                "Nothing is saved yet: this eye already has an exam of this kind on that day. "
                "Choose whether to replace the earlier exam or keep both.",
            )
        return lookup.view(session, caller, own)

    with context.db.read(caller.clinic_id) as session:
        context.throttle.count_exams(session, Queue.SCORING, 1)
    arrival = Arrival(typed, is_typed=True)
    return submissions.store(
        context, caller, [arrival], Queue.SCORING, settle, alone=same_day == "replace"
    )


def correct(
    context: Context, caller: Caller, exam_id: UUID, edited: Mapping[str, object], shown: Shown
) -> None:
    with context.db.read(caller.clinic_id) as session:
        inputs = exams.inputs_of(exams.require(session, exam_id))
    current = inputs.model_dump(include={"label", "patient_id", "eye"})
    if isinstance(inputs, Measurement):
        current |= inputs.values | typed_in.thresholds_shown(inputs)
        edited = typed_in.corrections(inputs, edited)
    was = {name.removeprefix("values."): text for name, text in shown.items()}
    # A box of the chart is gone once the field has changed its eye.
    require_unchanged({n: was[n] for n in was if n in current or n.startswith("db.")}, current)
    corrections.apply(context, caller, exam_id, parse_stated(ExamPatch, edited))


def _alike(session: Session, own: ExamRow, typed: Measurement) -> ExamRow | None:
    """Finds an exam that a typed-in exam might replace: same eye, same day, same measurement."""
    of_the_day = select(ExamRow).filter_by(
        eye_id=own.eye_id, acquired_on=own.acquired_on, kind=own.kind, excluded=False
    )
    for row in session.scalars(of_the_day.order_by(ExamRow.received_at.desc())):
        shares_values = typed.values.keys() & row.inputs["values"].keys() or typed.points
        seen = exams.parts_seen(row)
        if row is not own and shares_values and (not seen or seen & exams.parts_seen(own)):
            return row
    return None


def _only_in(earlier: ExamRow, typed: Measurement) -> str:
    """Names the values that would be lost if a typed-in exam replaced an earlier one."""
    measured = [("points", "the chart")] * (not typed.points) + [("rnfl_profile_um", "the profile")]
    whole = [words for name, words in measured if earlier.inputs.get(name)]
    return ", ".join([*whole, *sorted(earlier.inputs["values"].keys() - typed.values.keys())][:4])
