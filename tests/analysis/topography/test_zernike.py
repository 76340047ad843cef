from fractions import Fraction
from math import factorial

import numpy as np
import pytest

from app.analysis.topography.frame import RADIUS_MM
from app.analysis.topography.zernike import MODES, magnitude_names, moments
from tests.samples import disc_of


def radial(n, m, rho):
    """The textbook sum, in exact arithmetic."""
    terms = {
        n - 2 * k: (-1) ** k
        * factorial(n - k)
        // (factorial(k) * factorial((n + m) // 2 - k) * factorial((n - m) // 2 - k))
        for k in range((n - m) // 2 + 1)
    }
    exact = np.vectorize(lambda r: float(sum(c * Fraction(r) ** p for p, c in terms.items())))
    return exact(rho)


class ExactMode:
    """A disc that is one mode with an RMS of 100 um, with no grid in between."""

    def __init__(self, n, m, wave):
        self.n, self.m, self.wave = n, m, wave

    def at(self, x_mm, y_mm):
        norm = np.sqrt((self.n + 1) * (2 if self.m else 1))
        shape = radial(self.n, self.m, np.hypot(x_mm, y_mm) / RADIUS_MM)
        return 100 * norm * shape * self.wave(self.m * np.arctan2(y_mm, x_mm))


def test_the_subsets_have_the_sizes_that_the_paper_gives():
    assert [len(magnitude_names(n)) for n in (2, 9, 12, 30)] == [2, 28, 47, 254]


@pytest.mark.parametrize(
    ("n", "m", "term"), [(2, 0, "cos"), (7, 3, "sin"), (30, 0, "cos"), (30, 30, "sin")]
)
def test_moments_of_a_pure_mode_vanish_except_for_that_mode(n, m, term):
    signed = moments(ExactMode(n, m, getattr(np, term))).signed()
    assert signed.pop(f"z_{n}_{m}_{term}") == pytest.approx(100)
    assert max(map(abs, signed.values())) < 1e-8


def test_a_bowl_on_the_grid_is_defocus_whatever_its_datum_and_tilt():
    # r^2 = (Z + 1) / 2 on the unit circle, and Z has an RMS of 1 / sqrt(3).
    found = moments(disc_of(lambda x, y: 600 * (x**2 + y**2) / RADIUS_MM**2 + 90 * x - 5000))
    signed = found.signed()
    assert signed.pop("z_2_0_cos") == pytest.approx(300 / np.sqrt(3), rel=1e-3)
    assert max(map(abs, signed.values())) < 0.05


def test_turning_a_disc_keeps_the_magnitudes_and_only_signs_tell_up_from_down():
    def pit(x0, y0):
        return moments(disc_of(lambda x, y: -300 * np.exp(-((x - x0) ** 2 + (y - y0) ** 2) / 0.1)))

    above, below, aslant = pit(0, 0.5), pit(0, -0.5), pit(0.3, 0.4)
    np.testing.assert_allclose(above.magnitude_um, aslant.magnitude_um, atol=0.01)
    np.testing.assert_allclose(above.sine_um, -below.sine_um, atol=1e-6)
    assert abs(above.sine_um[MODES.index((3, 1))]) > 10
