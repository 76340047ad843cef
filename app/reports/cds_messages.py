"""The messages of CDS Hooks. It forbids empty elements, so none here is optional on the way out."""

from datetime import datetime
from typing import Literal
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

SERVICE = "papilla-glaucoma"


class _Message(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class Service(_Message):
    hook: Literal["patient-view"] = "patient-view"
    id: str = SERVICE
    title: str = "Papilla glaucoma decision support"
    description: str = "Progression, abnormal results and scans to repeat, for either eye."
    prefetch: dict[str, str] = {"patient": "Patient/{{context.patientId}}"}


class Discovery(_Message):
    services: list[Service] = [Service()]


class PatientIdentifier(_Message):
    system: str | None = None
    value: str | None = None
    use: str | None = None


class PrefetchedPatient(_Message):
    resource_type: str
    id: str | None = None
    identifier: list[PatientIdentifier] = Field([], max_length=200)


class Prefetch(_Message):
    patient: PrefetchedPatient | None = None


class HookContext(_Message):
    patient_id: str


class HookCall(_Message):
    hook: Literal["patient-view"]
    hook_instance: str
    context: HookContext
    prefetch: Prefetch | None = None


class Source(_Message):
    label: str = "Papilla"


class Link(_Message):
    label: str
    url: str
    type: Literal["absolute"] = "absolute"


class Card(_Message):
    uuid: UUID
    summary: str = Field(max_length=139)
    detail: str
    indicator: Literal["info", "warning"]
    source: Source = Source()
    links: list[Link]


class Cards(_Message):
    cards: list[Card]


class CardOutcome(_Message):
    card: UUID
    outcome: Literal["accepted", "overridden"]
    outcome_timestamp: datetime


class Feedback(_Message):
    feedback: list[CardOutcome] = Field(max_length=100)
