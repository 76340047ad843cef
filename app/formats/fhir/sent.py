"""The parts of FHIR resources that Papilla reads."""

import re
from typing import Annotated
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

from app.domain import names
from app.domain.inputs.parsing import folded

_READ = ("Bundle", "Observation", "Patient", "Device", "BodyStructure")
_SCALES = {
    "um": {"um": 1, "micro": 1, "micron": 1, "mm": 1000, "milli": 1000},
    "mmhg": {"mmhg": 1},
    "db": {"db": 1, "decibel": 1},
}
"""The factor that converts each FHIR unit into Papilla's um, mmHg or dB."""


class _Part(BaseModel):
    """The base class of the FHIR elements that Papilla reads. Undeclared fields are ignored.

    The class is frozen so that pydantic can share default values instead of copying them.
    """

    model_config = ConfigDict(alias_generator=to_camel, frozen=True)


class Coding(_Part):
    system: str | None = None
    code: str | None = None
    display: str | None = None


class CodeableConcept(_Part):
    coding: tuple[Coding, ...] = ()
    text: str | None = None
    extension: tuple["Extension", ...] = ()

    def label(self) -> str:
        """A short name for a FHIR concept: its first coding's display or code, or else its text."""
        first = next(iter(self.coding), Coding())
        return names.joined(first.display or first.code or self.text or "")

    def words(self) -> list[str]:
        return [text for text in (self.text, *(each.display for each in self.coding)) if text]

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
        """The identifiers in a FHIR reference, including Patient?identifier=SYSTEM|VALUE."""
        query = re.fullmatch(r"(?:.*/)?Patient\?(.*)", self.reference or "")
        tokens = parse_qs(query[1].replace("+", "%2B")).get("identifier", []) if query else []
        # An unescaped comma lists alternatives, which name no one patient.
        found = (re.fullmatch(r"([^|,]+)\|((?:\\.|[^,\\])+)", token) for token in tokens)
        named = [Identifier(system=f[1], value=re.sub(r"\\(.)", r"\1", f[2])) for f in found if f]
        return named + ([self.identifier] if self.identifier else [])


class Extension(_Part):
    """A FHIR extension that points to a BodyStructure, as in HL7's eye-care guide."""

    value_reference: Reference = Reference()


CodeableConcept.model_rebuild()


class Quantity(_Part):
    value: FiniteFloat | None = None
    code: str | None = None
    unit: str | None = None
    comparator: str | None = None

    def scale_to(self, name: str) -> int | None:
        """The factor that converts this quantity to the unit of a field such as rnfl_g_um."""
        written = re.sub(r"(metre|meter)?s?$|\W", "", str(folded(self.code or self.unit)))
        return _SCALES[name.rpartition("_")[2]].get(written)


class Component(_Part):
    code: CodeableConcept = CodeableConcept()
    value_quantity: Quantity | None = None


class Period(_Part):
    start: str | None = None


class IncludedStructure(_Part):
    """The anatomical structure and side in a BodyStructure, as FHIR R5 and later give them."""

    structure: CodeableConcept = CodeableConcept()
    laterality: CodeableConcept = CodeableConcept()


class DeviceName(_Part):
    name: str


def _if_readable(value: object, read: ValidatorFunctionWrapHandler) -> object:
    """Treats an invalid optional detail, such as a name, as absent instead of refusing the exam."""
    try:
        return read(value)
    except ValidationError:
        return None


_IF_READABLE = WrapValidator(_if_readable)


class HumanName(_Part):
    use: str | None = None
    text: str = ""
    family: str = ""
    given: tuple[str | None, ...] = ()

    def in_full(self) -> str:
        return names.joined(*filter(None, self.given), self.family) or names.joined(self.text)


class Resource(Component):
    """Any FHIR resource in an upload, with the fields that Papilla reads from each type."""

    resource_type: str
    id: str | None = None
    identifier: tuple[Identifier, ...] | Identifier = ()
    status: str | None = None
    subject: Reference = Reference()
    device: Reference = Reference()
    effective_date_time: str | None = None
    effective_instant: str | None = None
    effective_period: Period = Period()
    body_site: CodeableConcept = CodeableConcept()
    method: CodeableConcept = CodeableConcept()
    location: Annotated[CodeableConcept, _IF_READABLE] | None = None
    location_qualifier: tuple[CodeableConcept, ...] = ()
    included_structure: tuple[IncludedStructure, ...] = ()
    component: tuple[Component, ...] = ()
    manufacturer: str | None = None
    device_name: tuple[DeviceName, ...] = ()
    name: Annotated[list[HumanName], _IF_READABLE] | None = None
    birth_date: Annotated[str, _IF_READABLE] | None = None
    gender: Annotated[str, _IF_READABLE] | None = None

    @model_validator(mode="before")
    @classmethod
    def _pass_over_others(cls, sent: object) -> object:
        """Strips the content from resources that Papilla ignores, so that they always validate."""
        if isinstance(sent, dict) and sent.get("resourceType") not in _READ:
            return {"resourceType": sent.get("resourceType")}
        return sent


class BundleEntry(_Part):
    full_url: str | None = None
    resource: "ObservationOrBundle | None" = None


class ObservationOrBundle(Resource):
    contained: tuple[Resource, ...] = ()
    entry: tuple[BundleEntry, ...] = Field((), max_length=2000)


NOTHING = Resource.model_validate({"resourceType": ""})
