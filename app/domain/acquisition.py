"""When an exam was taken."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from app.domain.errors import InvalidInput

_FIRST_YEAR = 1980
_CLOCK_SLACK = timedelta(days=1)


def acquisition_time(stated: datetime, clinic_timezone: str, now: datetime) -> datetime:
    """The time on the clinic's clock; its `date()` is the day of the visit."""
    if stated.year < _FIRST_YEAR:
        raise InvalidInput("invalid_fields", f"acquired_at is before {_FIRST_YEAR}.")
    zone = ZoneInfo(clinic_timezone)
    zoned = stated if stated.tzinfo else stated.replace(tzinfo=zone)
    if zoned > now + _CLOCK_SLACK:
        raise InvalidInput("invalid_fields", "acquired_at is in the future.")
    return zoned.astimezone(zone)
