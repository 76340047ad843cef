"""Exams that arrive as JSON: one measurement, or FHIR Observations."""

from collections.abc import Mapping
from typing import Any

from app.analysis import kinds
from app.domain.access import Caller
from app.domain.exam import Exam, Page
from app.domain.inputs.measurements import MeasurementFields
from app.domain.inputs.parsing import parse_stated
from app.formats.fhir.observations import ObservationOrBundle, measurements_of
from app.services.access import clinics
from app.services.intake.submissions import Arrival, Receipt, submit
from app.services.runtime.context import Context


def send_measurement(
    context: Context, caller: Caller, sent: MeasurementFields, key: str
) -> Receipt:
    inputs = parse_stated(kinds.measured(sent.kind), sent.model_dump(exclude_unset=True))
    return submit(context, caller, [Arrival(inputs, key=key)])[0]


def send_observations(
    context: Context, caller: Caller, sent: ObservationOrBundle, defaults: Mapping[str, Any]
) -> Page[Exam]:
    with context.db.read(caller.clinic_id) as session:
        found = measurements_of(sent, clinics.identifier_system(session, caller), defaults)
    arrivals = [Arrival(each, amends=amends) for each, amends in found]
    return Page(items=[receipt.exam for receipt in submit(context, caller, arrivals)])
