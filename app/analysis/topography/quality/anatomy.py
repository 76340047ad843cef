"""Trained quality checks for a disc that looks inverted, swollen, mirrored or unusual."""

from dataclasses import dataclass, replace

from app.analysis.predictors.forms import Predictor
from app.analysis.topography.quality.rule import Rule
from app.domain.models.table import Table
from app.domain.results import Action, Finding, Quality

OF_THE_SHAPE = frozenset({"inverted", "swollen_disc", "other_eye", "outside_training"})
"""The quality findings about a disc's shape. Either disease or a faulty scan can cause them."""

_RAISED_UM = 35
"""The swelling check applies only if 10% of the disc is at least this high above the retina."""

_INVERTED = (
    "The disc looks inverted, as if heights and depths were swapped (inversion score {value:.2f}; "
    "the limit is {limit:.2f}). Check the `positive` setting against the device's convention. If "
    "the setting is correct, keep it and examine the eye: the disc may be swollen."
)
_SWOLLEN = (
    "The disc may be swollen (swelling score {value:.2f}; the limit is {limit:.2f}). Examine the "
    "eye: swelling may be disease rather than a bad scan, and can hide a cup."
)
_OTHER_EYE = (
    "The anatomy looks like the other eye's (mirror score {value:.2f}; the limit is {limit:.2f}). "
    "Check which eye was scanned, and that the map is not mirrored. A large rim notch can also "
    "cause this finding. If the exam is labelled with the correct eye, confirm that label."
)
_UNFAMILIAR = (
    "This disc has an unusual shape, so the model cannot score it reliably (distance from typical "
    "discs {value:.2f}; the limit is {limit:.2f}). Look at the disc, and check pixel_um and unit."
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
        """Returns these checks in a lenient form: all but the check for the wrong eye only warn."""
        inverted, swollen, unfamiliar = (
            replace(each, unusable=None) for each in (self.inverted, self.swollen, self.unfamiliar)
        )
        return AnatomyGate(inverted, swollen, self.other_eye, unfamiliar)

    def check(self, row: Table, eye_confirmed: bool = False) -> list[Finding]:
        """Checks a disc's shape.

        Stops early if the disc looks swollen or its heights look inverted.
        """
        # Inversion and swelling look alike, so both are reported.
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
