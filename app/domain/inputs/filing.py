"""The upload fields that identify an exam's patient, eye and time."""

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
    word = str(folded(code))
    return word if word in _SEXES.values() else _SEXES.get(word)


Sex = Annotated[
    Literal["female", "male", "other", "unknown"],
    BeforeValidator(lambda code: sex_of(code) or folded(code)),
]


class Remarks(BaseModel):
    """Optional details that any exam may carry, such as the device and the patient's age."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    device: Name | None = None
    external_id: Name | None = Field(
        None, description="The id that the sending system uses for this exam."
    )
    age_years: float | None = Field(None, ge=0, le=_OLDEST_YEARS)
    birth_date: Day | None = Field(
        None, description="The birth date, as YYYY-MM-DD. Papilla uses it to compute the age."
    )
    patient_name: Name | None = Field(
        None, description="The patient's name. It is compared with the name on their record."
    )
    sex: Sex | None = None
    operator: Name | None = Field(None, description="The name of the technician who took the exam.")
    backfill: bool = Field(
        False, description="True for an old exam from an archive. New exams are scored first."
    )
    label: Label | None = Field(None, description="The clinic's diagnosis, used to train models.")


class Filing(Remarks):
    """The patient, eye and time under which an exam of any kind is filed."""

    patient_id: Name = Field(
        description="The clinic's own id for the patient. Spaces around it are dropped."
    )
    eye: SpelledEye = Field(description="OD or OS; also R, L, right, left.")
    acquired_at: Moment = Field(
        description="The exam's time, in ISO 8601 form. The default time zone is the clinic's."
    )

    @model_validator(mode="after")
    def _with_age(self) -> Self:
        if self.birth_date:
            if (years := age_on(self.acquired_at, self.birth_date)) is None:
                raise ValueError(
                    f"birth_date must be before the exam, by at most {_OLDEST_YEARS} years. Check "
                    "both dates"
                )
            if self.age_years is not None and abs(self.age_years - years) > 1.5:
                raise ValueError("age_years contradicts birth_date. Send only the right one")
            object.__setattr__(self, "age_years", years)
        return self


def age_on(moment: datetime, birth_date: date) -> float | None:
    """A person's age in years at a moment, or None if the birth date is impossible.

    Anonymising programs write impossible birth dates.
    """
    days = (moment.date() - birth_date).days
    return round(days / 365.25, 1) if 0 < days <= _OLDEST_YEARS * 365.25 else None


def trimmed(number: str) -> str:
    """Strips invisible padding from a patient's id, and normalises its accents (NFC)."""
    padding = r"[\s\u200b-\u200f\u2060\ufeff]+"
    return re.sub(f"^{padding}|{padding}$", "", unicodedata.normalize("NFC", number)) or number


def device_key(name: str | None) -> str:
    """A device's name, normalised so that HRT 3, hrt3 and HRT-3 compare equal."""
    return re.sub(r"[\s_-]", "", (name or "").casefold())


def acquisition_time(stated: datetime, clinic_timezone: str) -> datetime:
    """Converts an exam's time to the clinic's time zone, and refuses an implausible one."""
    if stated.year < _FIRST_YEAR:
        raise InvalidInput(
            "invalid_fields", f"acquired_at is before {_FIRST_YEAR}. Check the year."
        )
    zone = ZoneInfo(clinic_timezone)
    zoned = stated if stated.tzinfo else stated.replace(tzinfo=zone)
    if zoned > datetime.now(zone) + _CLOCK_SLACK:
        raise InvalidInput(
            "invalid_fields",
            "acquired_at is in the future. Check the date, and the device's clock.",
        )
    return zoned.astimezone(zone)
