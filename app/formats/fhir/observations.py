"""RNFL Observations, alone or in a Bundle, as measurements."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Annotated, Any
from urllib.parse import parse_qs

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)
from pydantic.alias_generators import to_camel

from app.analysis import kinds
from app.analysis.measurements.measurement import Measurement
from app.domain import names
from app.domain.errors import InvalidInput
from app.domain.eye import Eye
from app.domain.inputs.filing import sex_of
from app.domain.inputs.layers import OF_THE_PATIENT
from app.domain.inputs.parsing import Day, folded
from app.formats.fhir import codes

_READ = ("Bundle", "Observation", "Patient", "Device")
_UM = {"um": 1, "micro": 1, "micron": 1, "mm": 1000, "milli": 1000}
_STANDING = {"preliminary", "final", "amended", "corrected"}


class _Part(BaseModel):
    """A FHIR element. Only what Papilla reads is declared, and the rest is ignored."""

    model_config = ConfigDict(alias_generator=to_camel)


class Coding(_Part):
    system: str | None = None
    code: str | None = None


class CodeableConcept(_Part):
    coding: list[Coding] = []

    def codes(self, system: str) -> list[str]:
        return [each.code or "" for each in self.coding if each.system == system]


class Identifier(_Part):
    system: str | None = None
    value: str | None = None
    use: str | None = None


class Reference(_Part):
    reference: str | None = None
    identifier: Identifier | None = None
    display: str | None = None

    def identifiers(self) -> list[Identifier]:
        """Its own, and those of a conditional reference: Patient?identifier=SYSTEM|VALUE."""
        query = re.fullmatch(r"(?:.*/)?Patient\?(.*)", self.reference or "")
        tokens = parse_qs(query[1].replace("+", "%2B")).get("identifier", []) if query else []
        # An unescaped comma lists alternatives, which name no one patient.
        found = (re.fullmatch(r"([^|,]+)\|((?:\\.|[^,\\])+)", token) for token in tokens)
        named = [Identifier(system=f[1], value=re.sub(r"\\(.)", r"\1", f[2])) for f in found if f]
        return named + ([self.identifier] if self.identifier else [])


class Quantity(_Part):
    value: FiniteFloat | None = None
    code: str | None = None
    unit: str | None = None
    comparator: str | None = None

    @property
    def um_per_value(self) -> int | None:
        """By its UCUM code or, if it has none, by the unit that is written."""
        return _UM.get(self.code or re.sub("(metre|meter)?s?$", "", str(folded(self.unit))))


class Component(_Part):
    code: CodeableConcept = CodeableConcept()
    value_quantity: Quantity | None = None


class Period(_Part):
    start: str | None = None


class DeviceName(_Part):
    name: str


def _if_readable(value: object, read: ValidatorFunctionWrapHandler) -> object:
    """A patient's details only describe an exam, so an unreadable one does not refuse it."""
    try:
        return read(value)
    except ValidationError:
        return None


_IF_READABLE = WrapValidator(_if_readable)


class HumanName(_Part):
    use: str | None = None
    text: str = ""
    family: str = ""
    given: list[str | None] = []

    def in_full(self) -> str:
        return names.joined(*filter(None, self.given), self.family) or names.joined(self.text)


class Resource(Component):
    """An Observation; or a Patient or Device that one refers to; or anything else in a Bundle."""

    resource_type: str
    id: str | None = None
    identifier: list[Identifier] | Identifier = []
    status: str | None = None
    subject: Reference = Reference()
    device: Reference = Reference()
    effective_date_time: str | None = None
    effective_instant: str | None = None
    effective_period: Period = Period()
    body_site: CodeableConcept = CodeableConcept()
    component: list[Component] = []
    manufacturer: str | None = None
    device_name: list[DeviceName] = []
    name: Annotated[list[HumanName], _IF_READABLE] | None = None
    birth_date: Annotated[Day, _IF_READABLE] | None = None
    gender: Annotated[str, _IF_READABLE] | None = None

    @model_validator(mode="before")
    @classmethod
    def _pass_over_others(cls, sent: object) -> object:
        """Empties other resource types, which use the same element names for other types."""
        if isinstance(sent, dict) and sent.get("resourceType") not in _READ:
            return {"resourceType": sent.get("resourceType")}
        return sent


class WithContained(Resource):
    contained: list[Resource] = []


class BundleEntry(_Part):
    full_url: str | None = None
    resource: WithContained | None = None


class ObservationOrBundle(WithContained):
    entry: list[BundleEntry] = Field([], max_length=2000)


_NOTHING = Resource.model_validate({"resourceType": ""})


def measurements_of(
    sent: ObservationOrBundle, system: str, defaults: Mapping[str, Any]
) -> list[tuple[Measurement, bool]]:
    """An exam for each patient, eye, time and device, with whether it is a correction."""
    resources = [sent, *(entry.resource for entry in sent.entry if entry.resource)]
    known: dict[str | None, Resource] = {f"{r.resource_type}/{r.id}": r for r in resources}
    known |= {e.full_url: e.resource for e in sent.entry if e.full_url and e.resource}
    exams: dict[tuple[Any, ...], dict[str, float]] = defaultdict(dict)
    people: dict[tuple[Any, ...], dict[str, Any]] = defaultdict(dict)
    corrections: set[object] = set()
    for each in (r for r in resources if r.resource_type == "Observation"):
        for name, eye, um in _thicknesses(each):
            stated = _filing(each, eye, system, known)
            person = {k: stated.pop(k) for k in OF_THE_PATIENT if k in stated}
            values = exams[filing := tuple(stated.items())]
            people[filing] |= person
            corrections |= {filing} if each.status in ("amended", "corrected") else set()
            if values.setdefault(name, um) != um:
                raise InvalidInput("contradiction", f"{name} has two values for one eye and time.")
    if not exams:
        raise InvalidInput("invalid_fields", "No Observation has a LOINC code of RNFL thickness.")
    return [
        (
            kinds.measurement(
                {**defaults, **dict(filing), **people[filing], "values": _laid_out(values)}
            ),
            filing in corrections,
        )
        for filing, values in exams.items()
    ]


def _thicknesses(observation: Resource) -> Iterator[tuple[str, Eye, float]]:
    sides = {codes.SIDES.get(code) for code in observation.body_site.codes(codes.SNOMED)} - {None}
    for part in (observation, *observation.component):
        meanings = {codes.RNFL[code] for code in part.code.codes(codes.LOINC) if code in codes.RNFL}
        if not meanings or (amount := part.value_quantity) is None:
            continue
        (name, eye), *others = meanings
        if others or sides - {eye}:
            raise InvalidInput("contradiction", "The LOINC code and the body site name two places.")
        if observation.status not in _STANDING:
            raise InvalidInput(
                "invalid_fields",
                "status must be preliminary, final, amended or corrected. To withdraw a value, "
                "exclude its exam.",
            )
        if amount.value is None or amount.comparator or not amount.um_per_value:
            raise InvalidInput("invalid_fields", f"{name} needs an exact value, in um or mm.")
        yield name, eye, round(amount.value * amount.um_per_value, 3)


def _filing(
    observation: WithContained, eye: Eye, system: str, known: Mapping[str | None, Resource]
) -> dict[str, Any]:
    def target(link: Reference) -> Resource:
        inside = (each for each in observation.contained if f"#{each.id}" == link.reference)
        return next(inside, known.get((link.reference or "").split("/_history/")[0], _NOTHING))

    patient, device = target(observation.subject), target(observation.device)
    own, spellings = (
        patient.identifier,
        sorted(patient.name or (), key=lambda n: n.use != "official"),
    )
    identifiers = [*observation.subject.identifiers(), *(own if isinstance(own, list) else [own])]
    numbers = {i.value for i in identifiers if i.system == system and i.use != "old"}
    if len(numbers) != 1:
        raise InvalidInput(
            "invalid_fields",
            "subject needs one identifier of the clinic's identifier_system (see /v1/clinic), "
            "itself, in a conditional reference or on a Patient in the bundle.",
        )
    born, period = patient.birth_date, observation.effective_period
    when = observation.effective_date_time or observation.effective_instant or period.start
    filing = {
        "kind": "oct",
        "patient_id": numbers.pop(),
        "patient_name": next(
            (n.in_full() for n in spellings if n.use not in ("old", "maiden")), ""
        ),
        "birth_date": born if born and born.year > 1900 and str(born) < (when or "")[:10] else None,
        "sex": sex_of(patient.gender),
        "eye": eye,
        "acquired_at": when,
        "device": next((each.name for each in device.device_name), observation.device.display),
        "manufacturer": device.manufacturer,
    }
    return {name: value for name, value in filing.items() if value}


def _laid_out(values: dict[str, float]) -> dict[str, float]:
    """Renames nasal and temporal as quadrants, if they come with quadrants and no finer sectors."""
    if values.keys() & {"rnfl_quadrant_s_um", "rnfl_quadrant_i_um"} and "rnfl_ts_um" not in values:
        renamed = {f"rnfl_{side}_um": f"rnfl_quadrant_{side}_um" for side in "tn"}
        return {renamed.get(name, name): value for name, value in values.items()}
    return values
