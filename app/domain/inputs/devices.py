"""Types for a registered device's settings, and for an exam read from a device's file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from uuid import UUID

from pydantic import BaseModel, ConfigDict, Field, model_validator

from app.domain.inputs.parsing import Name
from app.domain.inputs.scans import Marker, Shape, Sign, Size, Unit


class Profile(BaseModel):
    """A registered device's default settings for its uploads, such as pixel size and unit.

    Papilla finds an upload's device from the upload's `device` field, from the API key, or from the
    maker, model and serial number in the file.
    """

    model_config = ConfigDict(extra="forbid")

    name: Name
    pixel_um: Size | None = None
    pixel_x_um: Size | None = None
    pixel_y_um: Size | None = None
    unit: Unit | None = None
    um_per_count: Size | None = None
    positive: Sign | None = None
    no_data: Marker = None
    shape: Shape | None = None
    dtype: Name | None = None
    manufacturer: Name | None = None
    model: Name | None = None
    serial_number: Name | None = None
    key: Name | None = Field(
        None,
        description=("The device's API key, or the key's prefix as shown in the list of keys."),
    )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if (self.pixel_x_um is None) != (self.pixel_y_um is None) or (
            self.pixel_um and self.pixel_x_um
        ):
            raise ValueError("Give either pixel_um, or both pixel_x_um and pixel_y_um")
        if self.um_per_count and self.unit == "mm":
            raise ValueError("Give either um_per_count or a unit of mm, not both")
        if (self.model or self.serial_number) and not self.identity:
            raise ValueError(
                "To match DICOM files to this device, give all of manufacturer, model and "
                "serial_number"
            )
        return self

    @property
    def identity(self) -> str | None:
        return identity_of(self.manufacturer, self.model, self.serial_number)

    def scan_inputs(self) -> dict[str, Any]:
        identifying = {"name", "manufacturer", "model", "serial_number", "key", "id"}
        return self.model_dump(exclude=identifying, exclude_none=True)


class Registered(Profile):
    id: UUID


def identity_of(*parts: str | None) -> str | None:
    """Joins a device's maker, model and serial number into a key. None if a part is missing."""
    folded = [" ".join((part or "").casefold().split()) for part in parts]
    return "\\".join(folded) if all(folded) else None


@dataclass(frozen=True)
class Instance:
    """One exam read from a DICOM, .vol or PDF file."""

    uid: str
    study_uid: str
    fields: dict[str, Any]  # The exam's details and values.
    issuer: str | None
    equipment: tuple[str, str, str]
    sha256: str  # A hash of the measured values.
    needs_a_disc: bool = False  # An OCT height map might show the macula, so it must be checked.
    # The patient's other ids, by the lower-case name of the issuer of each.
    other_ids: Mapping[str, str] = field(default_factory=dict)
