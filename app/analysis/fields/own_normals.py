"""Corrects fields from non-Humphrey perimeters, whose normal values differ from Papilla's norms.

An Octopus's normal values lie about 2 dB above Papilla's norms, even after conversion to Humphrey
dB. Without this correction, 2 dB of loss would go unnoticed.
"""

from statistics import fmean

from app.analysis.fields import grids
from app.analysis.fields.assessment import why_no_norms
from app.analysis.fields.norms import FieldNorms, places_with_norms
from app.analysis.fields.scales import background_asb, scale_shift_db
from app.domain.inputs.measurements import MD, MeasurementFields
from app.domain.visual_field import STANDARD_BACKGROUND_ASB

_MOST_DB = 10


def excess_db(field: MeasurementFields, norms: FieldNorms, age_years: float | None) -> float:
    """How many dB a perimeter's normal values lie above Papilla's norms, or 0 if unknown.

    The perimeter's normal level is the field's mean threshold minus the perimeter's own MD.
    """
    shift, places = scale_shift_db(field), grids.places_of(field)
    if not shift or MD not in field.values or why_no_norms(field, age_years):
        return 0.0
    points, inside = grids.all_points(field), places_with_norms(places)
    if len(inside) < 0.9 * len(places):
        return 0.0
    normal_db = fmean(max(points[place], shift) for place in inside) - field.values[MD]
    excess = normal_db - float(norms.on(inside).expected_db(age_years or 0).mean())
    # An MD of the wrong sign would raise the field. Only a dim bowl's level is in such doubt.
    is_dim = background_asb(field) != STANDARD_BACKGROUND_ASB and field.values[MD] < 1
    return round(excess, 1) if -_MOST_DB * is_dim <= excess <= _MOST_DB else 0.0
