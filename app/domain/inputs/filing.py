"""Where an exam belongs: its patient, eye and time."""

import re
import unicodedata
from datetime import date, datetime, timedelta
from typing import Annotated, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from app.domain.errors import InvalidInput
from app.domain.eye import SpelledEye
from app.domain.inputs.parsing import Day, Moment, Name, folded

_FIRST_YEAR, _OLDEST_YEARS = 1980, 120
_CLOCK_SLACK = timedelta(days=1)
Label = Annotated[Literal["healthy", "glaucoma"], BeforeValidator(folded)]
_SEXES = {"f": "female", "m": "male", "o": "other"}


def sex_of(code: object) -> str | None:
    """The sex that a word or its first letter names."""
    word = str(folded(code))
    return word if word in _SEXES.values() else _SEXES.get(word)


Sex = Annotated[
    Literal["female", "male", "other", "unknown"],
    BeforeValidator(lambda code: sex_of(code) or folded(code)),
]


class Remarks(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    device: Name | None = None
    external_id: Name | None = Field(None, description="The sender's own id for this exam.")
    age_years: float | None = Field(None, ge=0, le=_OLDEST_YEARS)
    birth_date: Day | None = Field(None, description="ISO 8601. It gives age_years.")
    patient_name: Name | None = Field(None, description="It is checked against the record.")
    sex: Sex | None = None
    operator: Name | None = Field(None, description="Who took the exam.")
    backfill: bool = Field(False, description="An archived exam, which waits for today's.")
    label: Label | None = Field(None, description="The clinic's diagnosis, for training.")


class Filing(Remarks):
    """Where an exam of any kind belongs."""

    patient_id: Name = Field(description="The clinic's own id. Spaces around it are dropped.")
    eye: SpelledEye = Field(description="OD or OS; also R, L, right, left.")
    acquired_at: Moment = Field(description="ISO 8601; with no zone, the clinic's.")

    @model_validator(mode="after")
    def _with_age(self) -> Self:
        if self.birth_date:
            if (years := age_on(self.acquired_at, self.birth_date)) is None:
                raise ValueError(f"birth_date must give an age of up to {_OLDEST_YEARS} years")
            if self.age_years is not None and abs(self.age_years - years) > 1.5:
                raise ValueError("age_years contradicts birth_date. Send only the right one")
            object.__setattr__(self, "age_years", years)
        return self


def age_on(moment: datetime, birth_date: date) -> float | None:
    """The age in years, or None if nobody could have it. Anonymisers write such birth dates."""
    days = (moment.date() - birth_date).days
    return round(days / 365.25, 1) if 0 < days <= _OLDEST_YEARS * 365.25 else None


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
