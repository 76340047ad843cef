"""Simulated visits to a disc, analysed as the service would."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta
from uuid import uuid4

from app.analysis import kinds
from app.analysis.assessing import Models
from app.analysis.progression.discs.scan import Scan
from app.analysis.progression.history import analyse_eye
from app.analysis.topography.scoring import analyse
from app.services.models import bundles


def scan_at(height_map, years, **stated):
    bundle = bundles.topography()
    analysis = analyse(height_map, bundle.model, bundle.info)
    when = datetime(2005, 1, 1, tzinfo=UTC) + timedelta(days=round(365.25 * years))
    return Scan(
        exam_id=uuid4(),
        acquired_at=when,
        day=when.date(),
        shape=height_map.heights_um.shape,
        pixel_um=(height_map.pixel_x_um, height_map.pixel_y_um),
        field=analysis.field,
        morphology=analysis.features and analysis.features.morphology.reported(),
        **{"device": None, **stated},
    )


def reading_at(years, **stated):
    when = datetime(2005, 1, 1, tzinfo=UTC) + timedelta(days=round(365.25 * years))
    measurement = kinds.measurement({"patient_id": "A", "eye": "OD", "acquired_at": when} | stated)
    return measurement.reading(uuid4(), when.date())


def history(scans, baselines=(), readings=(), **fitted):
    """`fitted` may hold a `noise` or a `series` bundle, to use in place of the shipped one."""
    models = replace(Models((), bundles.shipped_of_kind).for_histories(), **fitted)
    return analyse_eye(scans, sorted(readings, key=lambda r: r.day), baselines, models)
