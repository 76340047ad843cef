"""Which eye."""

from enum import StrEnum
from typing import Annotated

from pydantic import BeforeValidator


class Eye(StrEnum):
    OD = "OD"
    OS = "OS"

    @property
    def fellow(self) -> "Eye":
        return Eye.OS if self is Eye.OD else Eye.OD


_SPELLINGS = {"od": Eye.OD, "r": Eye.OD, "right": Eye.OD, "os": Eye.OS, "l": Eye.OS, "left": Eye.OS}


def parse_eye(text: object) -> Eye:
    try:
        return _SPELLINGS[str(text).strip().lower()]
    except KeyError:
        raise ValueError("must be OD or OS (or R, L, right, left)") from None


SpelledEye = Annotated[Eye, BeforeValidator(parse_eye)]
