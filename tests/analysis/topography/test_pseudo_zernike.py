import re

import numpy as np
import pytest

from app.analysis.topography import pseudo_zernike
from tests.samples import analysed, disc_of, small_scan

# From the explicit sums: R(1,0) = 3r - 2, R(2,0) = 10r^2 - 12r + 3, R(2,1) = 5r^2 - 4r.
CLOSED_FORMS = {
    (0, 0): lambda r, t: np.ones_like(r),
    (1, 0): lambda r, t: 2**0.5 * (3 * r - 2),
    (2, 0): lambda r, t: 3**0.5 * (10 * r**2 - 12 * r + 3),
    (2, -1): lambda r, t: 6**0.5 * (5 * r**2 - 4 * r) * np.sin(t),
    (3, 3): lambda r, t: 8**0.5 * r**3 * np.cos(3 * t),
}


@pytest.mark.parametrize("terms", [16, 50, 256])
@pytest.mark.parametrize("mode", CLOSED_FORMS)
def test_a_pure_mode_is_recovered_with_no_error(mode, terms):
    disc = disc_of(lambda x, y: 100 * CLOSED_FORMS[mode](np.hypot(x, y) / 1.05, np.arctan2(y, x)))
    found = pseudo_zernike.fit(disc, terms)
    expected = 100 * np.eye(terms)[pseudo_zernike.MODES.index(mode)]
    np.testing.assert_allclose(found.coefficients_um, expected, atol=1e-8)
    assert found.rms_error_um < 1e-8


def test_the_error_falls_with_the_terms_and_the_residual_shows_what_is_left():
    disc = disc_of(lambda x, y: -300 * np.exp(-((x - 0.4) ** 2 + (y - 0.2) ** 2) / 0.01))
    fits = [pseudo_zernike.fit(disc, terms) for terms in (16, 64, 256)]
    assert fits[0].rms_error_um > fits[1].rms_error_um > fits[2].rms_error_um
    assert np.unravel_index(np.nanargmin(fits[0].residual_um), (61, 61)) == (25, 40)


@pytest.mark.parametrize(("damage", "verdict"), [(0, "healthy"), (0.95, "glaucoma")])
def test_the_trees_rules_are_true_of_the_eye(damage, verdict):
    analysis = analysed(small_scan(damage))
    *tests, conclusion = analysis.assessment.rules
    assert tests
    for rule in tests:
        name, value, side, limit = re.search(
            r"\((\w+)\) is (\S+) um, which is (.+) (\S+) um", rule
        ).groups()
        assert float(value) == pytest.approx(analysis.features.central.named()[name], abs=0.05)
        assert (float(value) > float(limit)) == (side == "above")
    assert verdict in conclusion
    assert (analysis.assessment.scores["c45_tree"] > 0.5) == (verdict == "glaucoma")
