from dataclasses import replace
from datetime import date

import numpy as np
import pytest

from app.analysis.progression.discs.mismatch import fits_as_filed
from app.analysis.topography import witnesses
from app.analysis.topography.scoring import analyse
from app.domain.eye import Eye
from app.services.models import bundles
from benchmarks.progression import as_witness
from benchmarks.spoilers import SPOILERS
from tests.samples import analysed, visit_maps

*EARLIER, SOUND, NOTCHED = visit_maps([0, 0, 0, 0, 300], degrees=225)


def findings(scan, earlier=EARLIER, **gate):
    bundle, own = bundles.topography(), [as_witness(each) for each in earlier]
    model = replace(bundle.model, gate=replace(bundle.model.gate, **gate))
    return {f.code: f.severity for f in analyse(scan, model, bundle.info, own).quality.findings}


def test_a_notched_disc_proves_its_side_by_its_own_eye_and_by_no_other():
    assert findings(NOTCHED, [])["other_eye"] == "unusable"
    assert "other_eye" not in findings(NOTCHED)
    assert findings(NOTCHED, visit_maps([0] * 3, seed=1))["other_eye"] == "unusable"


def test_a_disc_that_is_its_own_mirror_image_cannot_prove_its_side():
    pair = [analysed(each).field for each in (EARLIER[0], SOUND)]
    assert fits_as_filed(*pair) == (True, False)
    even = [replace(f, heights_um=(f.heights_um + f.heights_um[:, ::-1]) / 2) for f in pair]
    assert fits_as_filed(*even) == (False, False)


def test_a_misfiled_scan_that_slipped_through_the_gate_vouches_for_none_unless_confirmed():
    slipped, caught = (replace(each, eye=Eye.OD) for each in visit_maps([0, 0], 3, Eye.OS))
    assert analysed(slipped).quality.usable
    assert "other_eye" in findings(caught, [slipped])
    assert "other_eye" not in findings(caught, [replace(slipped, eye_confirmed=True)])


def test_an_odd_shape_is_only_a_warning_if_a_new_notch_explains_it():
    everything = replace(bundles.topography().model.gate.unfamiliar, suspect=0, unusable=0)
    assert findings(NOTCHED, unfamiliar=everything)["outside_training"] == "suspect"
    assert findings(SOUND, unfamiliar=everything)["outside_training"] == "unusable"


@pytest.mark.parametrize("fault", ["inverted", "swollen", "foreign shape"])
def test_witnesses_clear_no_real_fault(fault):
    spoiled = SPOILERS[fault](SOUND, np.random.default_rng(0))
    assert "unusable" in findings(spoiled).values()


def test_the_witnesses_are_the_last_five_visits_and_later_ones_only_make_up_the_number():
    years = {date(year, 1, 1): year for year in range(2010, 2020)}
    assert witnesses.chosen(years, date(2016, 1, 1)) == [2012, 2013, 2014, 2015, 2016]
    assert witnesses.chosen(years, date(2011, 6, 1)) == [2010, 2011, 2012, 2013, 2014]
