"""Converts another perimeter's thresholds to the Humphrey dB scale."""

from math import log10

from app.analysis.fields.methods import other_methods
from app.domain.inputs.measurements import MeasurementFields
from app.domain.visual_field import STANDARD_BACKGROUND_ASB, STANDARD_LUMINANCE_ASB

_DIM_BACKGROUND_ASB, _DIM_BOWL_UP_TO_ASB = 4.0, 1500
"""An Octopus whose brightest stimulus is 1,000 asb has a background of 4 asb."""

_BACKGROUND_SLOPE = 0.748
"""The dB by which a threshold changes when the perimeter's background luminance changes by 1 dB.

The value is fitted to Anderson et al. (1989). They found that Humphrey and 1,000 asb Octopus
thresholds differ by 3.3 dB, although the two devices' brightest stimuli differ by 10 dB.
"""


def background_asb(field: MeasurementFields) -> float:
    is_dim = (field.max_luminance_asb or STANDARD_LUMINANCE_ASB) <= _DIM_BOWL_UP_TO_ASB
    asb = field.background_asb or (_DIM_BACKGROUND_ASB if is_dim else STANDARD_BACKGROUND_ASB)
    return STANDARD_BACKGROUND_ASB if abs(asb - STANDARD_BACKGROUND_ASB) < 2 else asb


def scale_shift_db(field: MeasurementFields) -> float:
    """The dB to add to a field's thresholds to put them on the Humphrey scale.

    Only white-on-white threshold perimetry is converted. Other tests get 0.
    """
    if not (field.max_luminance_asb or field.background_asb) or other_methods(field):
        return 0.0
    brightest = STANDARD_LUMINANCE_ASB / (field.max_luminance_asb or STANDARD_LUMINANCE_ASB)
    background = STANDARD_BACKGROUND_ASB / background_asb(field)
    return round(10 * log10(brightest) - 10 * _BACKGROUND_SLOPE * log10(background), 1)
