"""Rechecks a disc scan that failed a shape check, by comparing it with other scans of that eye.

The code calls each of those other scans a witness.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import compress
from typing import TypeVar

import numpy as np

from app.analysis.progression.discs.mismatch import fits_as_filed, other_eyes
from app.analysis.progression.discs.registration import register
from app.analysis.topography.features import extract
from app.analysis.topography.frame import StandardDisc
from app.analysis.topography.quality.anatomy import OF_THE_SHAPE, AnatomyGate
from app.analysis.topography.wide_field import WideField

_VISITS = 5
"""A doubtful disc scan is compared with this many visits.

A majority of five survives two mix-ups.
"""

_Scan = TypeVar("_Scan")


@dataclass(frozen=True, eq=False)
class Witness:
    """A scan that passed the quality checks. Refused scans of the same eye are compared with it."""

    field: WideField
    disc: StandardDisc
    eye_confirmed: bool

    def is_sure(self, gate: AnatomyGate) -> bool:
        """True if this scan is surely of the eye (left or right) that it is filed under.

        A person must confirm the eye, or the scan's mirror image must fail the left/right check.
        Passing that check is not enough, since one in ten scans of the wrong eye passes too.
        """
        return self.eye_confirmed or any(
            finding.code == "other_eye" for finding in gate.check(extract(self.disc.mirrored()).row)
        )


def could_clear(refusals: Collection[str]) -> bool:
    """True if a scan failed only checks of disc shape, which other scans can overrule."""
    return bool(refusals) and OF_THE_SHAPE.issuperset(refusals)


def chosen(accepted: Mapping[date, _Scan], day: date) -> list[_Scan]:
    """Picks scans to compare with a refused scan, preferring the latest ones on or before `day`.

    Only one scan per visit is used, since a visit's scans are often all misfiled together.
    """
    nearest = sorted(accepted, key=lambda each: (each > day, abs(each - day)))[:_VISITS]
    return [accepted[each] for each in sorted(nearest)]


def compare(witnesses: Sequence[Witness], scan: WideField, gate: AnatomyGate) -> tuple[bool, bool]:
    """Returns whether a disc scan matches the eye's other scans, and whether it has a new notch.

    The other scans must mostly agree, and their majority must include a scan whose eye is certain.
    """
    registered, count = register([each.field for each in witnesses]), len(witnesses)
    own = ~other_eyes(registered, np.arange(count), np.zeros(count, dtype=bool))
    if own.mean() <= 0.5 or not any(each.is_sure(gate) for each in compress(witnesses, own)):
        return False, False
    median = WideField(registered.template_um, np.asarray(registered.known.any(axis=0)))
    return fits_as_filed(median, scan)
