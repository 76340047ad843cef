import json

import numpy as np
import pytest

from app.analysis.trial import try_out
from app.domain.errors import InvalidInput
from app.domain.models.recipe_names import Recipe
from app.domain.models.recipes import Options
from app.services.models import bundles, training
from app.services.offline import series
from benchmarks.series import history
from tests.samples import RELEASED
from tests.simulated_series import CLUSTER, field, spaced


def trained(tmp_path, eyes):
    """Each sector has 9 um of noise, and each eye its own rate of loss."""
    rng, lines = np.random.default_rng(0), []
    for eye, rate in enumerate(rng.normal(-6, 3, eyes)):
        for year in range(6):
            values = {
                f"mrw_{s}_um": 250 + rate * year + rng.normal(0, 9)
                for s in ["t", "ts", "ns", "n", "ni", "ti"]
            }
            filing = {"patient_id": f"P{eye}", "eye": "OD", "acquired_at": f"201{year}-01-01"}
            lines.append(json.dumps(filing | {"kind": "oct", "values": values}))
    (path := tmp_path / "repeats.jsonl").write_text("\n".join(lines))
    cases = series.read_repeats(path, None)
    return training.train("noise", Recipe.NOISE, Options(), cases, None, print)[0]


def test_the_recipe_finds_the_noise_of_eyes_that_are_worsening(tmp_path):
    bundle = trained(tmp_path, 80)
    noise = bundle.model.measures["mrw"]
    assert noise.sd_at(235) == pytest.approx(9, rel=0.08)
    # The global value weighs its sectors by their widths.
    assert noise.whole_sd == pytest.approx(
        9 * np.linalg.norm([90, 40, 40, 110, 40, 40]) / 360, rel=0.15
    )
    assert bundle.metrics.figures["Noise of each measure: rnfl"]["eyes fitted on"] == 0
    try_out(bundle)
    noise.sd[0] = 0
    with pytest.raises(InvalidInput, match="cannot score"):
        try_out(bundle)


def test_too_few_eyes_or_a_bad_line_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match="There are 5"):
        trained(tmp_path, 5)
    for line in ("not json", "[1]", '{"kind": "oct"}'):
        (path := tmp_path / "bad.jsonl").write_text(f"\n{line}")
        with pytest.raises(InvalidInput, match=r"Line 2 of bad\.jsonl"):
            series.read_repeats(path, None)


def test_a_released_bundle_of_noise_opens_and_serves():
    bundle = bundles.find(str(RELEASED / "7/noise"))
    try_out(bundle)
    rng = np.random.default_rng(0)
    readings = spaced([field(rng, 3 * n * CLUSTER) for n in range(6)])
    assert history([], readings=readings, noise=bundle).progression.status == "likely"
