"""Simulated visits to a disc, analysed as the service would."""

from datetime import UTC, datetime, timedelta
from uuid import uuid4

from app.analysis.progression.history import analyse_eye
from app.analysis.progression.scans import Scan
from app.analysis.topography.scoring import analyse
from app.services import bundles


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


def history(scans, baselines=()):
    return analyse_eye(scans, baselines, bundles.subtypes().model)
