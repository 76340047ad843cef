"""Where a measure is heading, from the eye's present state.

A Kalman filter follows the level and the rate, both of which may drift. Several run side by side,
for slow and fast eyes and for calm and noisy ones, and each counts as well as it has foreseen the
visits. So a short series leans on what most eyes do, and a long one on its own last years.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.special import ndtr, softmax

from app.domain.arrays import Floats

# A weight, and then in units of a fast loss: the first rate's mean and SD, and its yearly drift.
_COURSES = ((0.82, -0.08, 0.05, 0.005), (0.15, -0.25, 0.25, 0.04), (0.03, -0.7, 0.8, 0.2))
_NOISES = ((0.3, 0.45), (0.45, 0.85), (0.25, 2.2))
"""For each level of noise: its weight, and the SD of a visit in units of the typical one."""

_LEVEL_DRIFT = 0.03
_JUMP_Z = 2.3


@dataclass(frozen=True)
class Forecast:
    """A forecast. `low` and `high` bound the value that a test would measure, 19 times in 20."""

    value: float
    low: float
    high: float
    present: float
    per_year: float


class Filters:
    """The filters after a series. `sd` is a visit's noise, and `fast` a fast yearly loss."""

    def __init__(self, years: Floats, values: Floats, sd: float, fast: float) -> None:
        rows = np.array(
            [(w * v, *rest, noise) for (w, *rest), (v, noise) in product(_COURSES, _NOISES)]
        )
        (rate, rate_sd, drift), noise = fast * rows[:, 1:4].T, (sd * rows[:, 4]) ** 2
        state = _State(np.full(len(rows), values[0]), rate, noise, 0 * noise, rate_sd**2)
        log_weights, self._drifts = np.log(rows[:, 0]), ((_LEVEL_DRIFT * fast) ** 2, drift**2)
        for gap, value in zip(np.diff(years), values[1:], strict=True):
            state, fit = state.later(gap, *self._drifts).seeing(value, noise)
            log_weights += fit
        self.years, self._last, self._noise = years, float(values[-1]), noise
        self._state, self._weights = state, softmax(log_weights)

    def forecast(self, ahead_years: float) -> Forecast:
        """Glaucoma does not heal, so the forecast is never better than the last visit."""
        state, weights = self._state, self._weights
        then = state.later(ahead_years, *self._drifts)
        spread = np.sqrt(then.level_variance + self._noise)
        grid = np.linspace((then.level - 3 * spread).min(), (then.level + 3 * spread).max(), 400)
        low, high = np.interp(
            (0.025, 0.975), ndtr((grid[:, None] - then.level) / spread) @ weights, grid
        )
        value = min(float(weights @ then.level), self._last)
        present, per_year = float(weights @ state.level), float(weights @ state.rate)
        return Forecast(value, min(float(low), value), float(high), present, per_year)

    def chance_below(self, level: float, ahead_years: float) -> float:
        then = self._state.later(ahead_years, *self._drifts)
        return float(self._weights @ ndtr((level - then.level) / np.sqrt(then.level_variance)))


@dataclass(frozen=True, eq=False)
class _State:
    """The state of each Kalman filter: its level and rate, with their covariance."""

    level: Floats
    rate: Floats
    level_variance: Floats
    covariance: Floats
    rate_variance: Floats

    def later(self, years: float, level_drift: float, rate_drift: Floats) -> "_State":
        carried = years * (2 * self.covariance + years * self.rate_variance)
        return _State(
            self.level + years * self.rate,
            self.rate,
            self.level_variance + carried + years * level_drift + years**3 / 3 * rate_drift,
            self.covariance + years * self.rate_variance + years**2 / 2 * rate_drift,
            self.rate_variance + years * rate_drift,
        )

    def seeing(self, value: float, noise: Floats) -> tuple["_State", Floats]:
        """The state after a visit, and its log likelihood. A large surprise moves the level."""
        miss, expected = value - self.level, self.level_variance + noise
        fit = -0.5 * np.log(expected) - 3 * np.log1p(miss**2 / (5 * expected))
        jump = np.where(miss**2 > _JUMP_Z**2 * expected, miss**2 - _JUMP_Z**2 * expected, 0)
        variance = self.level_variance + jump
        level_gain, rate_gain = variance / (variance + noise), self.covariance / (variance + noise)
        state = _State(
            self.level + level_gain * miss,
            self.rate + rate_gain * miss,
            variance * (1 - level_gain),
            self.covariance * (1 - level_gain),
            self.rate_variance - rate_gain * self.covariance,
        )
        return state, fit
