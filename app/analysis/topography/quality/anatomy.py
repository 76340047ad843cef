"""Learned checks: does this look like a real disc, of this eye, the right way up?"""

from dataclasses import dataclass, replace

from app.analysis.predictors.forms import Predictor
from app.analysis.topography.quality.rule import Rule
from app.domain.models.table import Table
from app.domain.results import Action, Finding, Quality

OF_THE_SHAPE = frozenset({"inverted", "swollen_disc", "other_eye", "outside_training"})
"""The findings that come from a disc's shape. Disease can cause any of them."""

_RAISED_UM = 35
"""A disc can be called swollen only if a tenth of it stands this far above the retina."""

_INVERTED = (
    "The disc looks upside down: its inversion score is {value:.2f} and the limit is {limit:.2f}. "
    "Check positive against the device's convention. If positive is right, do not change it: the "
    "disc may be swollen."
)
_SWOLLEN = (
    "The disc stands above the retina: its swelling score is {value:.2f} and the limit is "
    "{limit:.2f}. A swollen disc may be a sick eye, not a bad scan, and can hide a cup."
)
_OTHER_EYE = (
    "The anatomy looks like the other eye's: its mirror score is {value:.2f} and the limit is "
    "{limit:.2f}. Check which eye was scanned, and that the map is not mirrored. Then correct "
    "the eye, or confirm it: a large notch can also give this score."
)
_UNFAMILIAR = (
    "The disc's shape lies {value:.2f} standard deviations from the discs that the model was "
    "trained on; the limit is {limit:.2f}. Look at the disc, and check pixel_um and unit."
)


@dataclass(frozen=True, eq=False)
class LearnedCheck:
    predictor: Predictor
    suspect: float | None
    unusable: float | None

    def check(self, row: Table, code: str, action: Action, sentence: str) -> list[Finding]:
        rule = Rule(code, action, sentence, self.suspect, self.unusable)
        return rule.check(float(self.predictor.score(row)[0]))


@dataclass(frozen=True, eq=False)
class AnatomyGate:
    inverted: LearnedCheck
    swollen: LearnedCheck
    other_eye: LearnedCheck
    unfamiliar: LearnedCheck

    def only_warning(self) -> "AnatomyGate":
        """The same checks, refusing no shape. For a disc whose odd shape has a known cause."""
        inverted, swollen, unfamiliar = (
            replace(each, unusable=None) for each in (self.inverted, self.swollen, self.unfamiliar)
        )
        return AnatomyGate(inverted, swollen, self.other_eye, unfamiliar)

    def check(self, row: Table, eye_confirmed: bool = False) -> list[Finding]:
        """Inversion and swelling look alike, so both are reported. Either voids the rest."""
        raised = self.inverted.check(row, "inverted", Action.FIX_METADATA, _INVERTED)
        if row.columns(["height_p90_um"]).item() > _RAISED_UM:
            raised += self.swollen.check(row, "swollen_disc", Action.CLINICIAN_REVIEW, _SWOLLEN)
        if not Quality.of(raised).usable:
            return raised
        if not eye_confirmed:
            # A wrong side puts the result in the other eye's record, so any doubt withholds it.
            strict = replace(self.other_eye, unusable=self.other_eye.suspect)
            raised += strict.check(row, "other_eye", Action.FIX_METADATA, _OTHER_EYE)
        unfamiliar = self.unfamiliar.check(
            row, "outside_training", Action.CLINICIAN_REVIEW, _UNFAMILIAR
        )
        return raised + unfamiliar
