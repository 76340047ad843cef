"""Where an exam belongs: its patient, eye and time."""

import re
import unicodedata
from datetime import datetime, timedelta
from typing import Annotated, Literal
from zoneinfo import ZoneInfo

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from app.domain.errors import InvalidInput
from app.domain.eye import SpelledEye
from app.domain.inputs.parsing import Moment, Name, folded

_FIRST_YEAR = 1980
_CLOCK_SLACK = timedelta(days=1)
Label = Annotated[Literal["healthy", "glaucoma"], BeforeValidator(folded)]


class Remarks(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    device: Name | None = None
    external_id: Name | None = Field(None, description="The sender's own id for this exam.")
    age_years: float | None = Field(None, ge=0, le=120)
    backfill: bool = Field(False, description="An archived exam, which waits for today's.")
    label: Label | None = Field(None, description="The clinic's diagnosis, for training.")


class Filing(Remarks):
    """Where an exam of any kind belongs."""

    patient_id: Name = Field(description="The clinic's own id. Spaces around it are dropped.")
    eye: SpelledEye = Field(description="OD or OS; also R, L, right, left.")
    acquired_at: Moment = Field(description="ISO 8601; with no zone, the clinic's.")


def trimmed(number: str) -> str:
    """A record number without its invisible padding, and with accents normalised (NFC)."""
    padding = r"[\s\u200b-\u200f\u2060\ufeff]+"
    return re.sub(f"^{padding}|{padding}$", "", unicodedata.normalize("NFC", number)) or number


def device_key(name: str | None) -> str:
    """A device's name, normalised so that HRT 3, hrt3 and HRT-3 compare equal."""
    return re.sub(r"[\s_-]", "", (name or "").casefold())


def acquisition_time(stated: datetime, clinic_timezone: str) -> datetime:
    """The validated time in the clinic's time zone; its `date()` is the day of the visit."""
    if stated.year < _FIRST_YEAR:
        raise InvalidInput("invalid_fields", f"acquired_at is before {_FIRST_YEAR}.")
    zone = ZoneInfo(clinic_timezone)
    zoned = stated if stated.tzinfo else stated.replace(tzinfo=zone)
    if zoned > datetime.now(zone) + _CLOCK_SLACK:
        raise InvalidInput("invalid_fields", "acquired_at is in the future.")
    return zoned.astimezone(zone)
