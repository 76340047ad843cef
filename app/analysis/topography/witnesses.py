"""Judging a disc that the learned checks refuse by its witnesses: the eye's accepted scans."""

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
"""How many visits a scan is compared with: enough to outvote two that were misfiled."""

_Scan = TypeVar("_Scan")


@dataclass(frozen=True, eq=False)
class Witness:
    """A scan that the gate accepted without the help of others."""

    field: WideField
    disc: StandardDisc
    eye_confirmed: bool

    def is_sure(self, gate: AnatomyGate) -> bool:
        """Whether a person confirmed its side, or the gate would refuse it as the other eye's.

        Passing is not enough, since about one misfiled scan in ten passes too.
        """
        return self.eye_confirmed or any(
            finding.code == "other_eye" for finding in gate.check(extract(self.disc.mirrored()).row)
        )


def could_clear(refusals: Collection[str]) -> bool:
    """Whether a scan was refused, and only for findings that its witnesses could answer."""
    return bool(refusals) and OF_THE_SHAPE.issuperset(refusals)


def chosen(accepted: Mapping[date, _Scan], day: date) -> list[_Scan]:
    """The witnesses of a scan on `day`: the last visits up to then, or else the next ones.

    A visit has one voice, since all its scans are often misfiled together.
    """
    nearest = sorted(accepted, key=lambda each: (each > day, abs(each - day)))[:_VISITS]
    return [accepted[each] for each in sorted(nearest)]


def compare(witnesses: Sequence[Witness], scan: WideField, gate: AnatomyGate) -> tuple[bool, bool]:
    """Whether a scan fits the witnesses' median disc, and whether it has a notch that they lack.

    Nothing fits unless most of the witnesses are of one eye, and one of those is sure of its side.
    """
    registered, count = register([each.field for each in witnesses]), len(witnesses)
    own = ~other_eyes(registered, np.arange(count), np.zeros(count, dtype=bool))
    if own.mean() <= 0.5 or not any(each.is_sure(gate) for each in compress(witnesses, own)):
        return False, False
    median = WideField(registered.template_um, np.asarray(registered.known.any(axis=0)))
    return fits_as_filed(median, scan)
