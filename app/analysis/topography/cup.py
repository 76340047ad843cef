"""A ten-parameter model of the optic disc's surface, after Swindale et al., IOVS 2000;41:1730.

    depth(u, v) = zm / (1 + exp((r - r0) / s)) + a du + b dv + c du^2 + d dv^2 + z0

Here du and dv are offsets from the cup's centre and r = hypot(du, dv), all in millimetres. The fit
adds weak priors to least squares. The priors barely affect a distinct cup. For a faint cup, they
keep the fitted radius, wall width and centre stable.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.optimize import leastsq
from scipy.special import expit

from app.analysis.topography.frame import INSIDE, X_MM, Y_MM, StandardDisc
from app.domain.arrays import Floats

_MIN_HOLLOW_MM = 0.05
_NO_CUP = np.array([-np.inf, np.log(0.2), np.log(0.1), 0, 0, 0, 0, 0, 0, 0])

FIT_POINTS = np.zeros_like(INSIDE)
FIT_POINTS[::2, ::2] = INSIDE[::2, ::2]
U_MM, V_MM = X_MM[FIT_POINTS], Y_MM[FIT_POINTS]

MISFIT_WEIGHT = 1 / (0.004 * np.sqrt(U_MM.size))
"""The weight of the residuals against the priors, in the fit of the cup model.

An RMS residual of 4 um costs as much as a parameter that lies one SD from its prior.
"""

# In order: log zm, log r0, log s, u0, v0, a, b, c, d, z0.
_PRIOR_MEAN = np.array([np.log(0.25), np.log(0.45), np.log(0.1), 0, 0, 0, 0, 0, 0, 0])
_PRIOR_SD = np.array([1.5, 0.4, 0.5, 0.12, 0.12, 1, 1, 0.15, 0.15, 10])


@dataclass(frozen=True)
class CupFit:
    """The parameters of a cup model fitted to a disc, with +x nasal and +y superior.

    Curvatures are positive if the retina around the cup is domed. If the disc has no cup, the depth
    is 0, and the radius, wall width and centre are placeholders.
    """

    depth_um: float
    radius_um: float
    wall_width_um: float
    centre_x_um: float
    centre_y_um: float
    tilt_x: float
    tilt_y: float
    curvature_x_per_mm: float
    curvature_y_per_mm: float
    offset_um: float
    residual_rms_um: float

    @property
    def has_cup(self) -> bool:
        return self.depth_um > 0

    def from_centre_mm(self, x_mm: Floats, y_mm: Floats) -> tuple[Floats, Floats]:
        return x_mm - self.centre_x_um / 1000, y_mm - self.centre_y_um / 1000

    def surround_um(self, x_mm: Floats, y_mm: Floats) -> Floats:
        """The height of the fitted paraboloid, which models the retina around the cup."""
        du, dv = self.from_centre_mm(x_mm, y_mm)
        depth_mm = (self.tilt_x + self.curvature_x_per_mm * du) * du
        depth_mm += (self.tilt_y + self.curvature_y_per_mm * dv) * dv
        return -1000 * depth_mm - self.offset_um

    def surface_um(self, x_mm: Floats, y_mm: Floats) -> Floats:
        r_um = 1000 * np.hypot(*self.from_centre_mm(x_mm, y_mm))
        cup_um = self.depth_um * expit((self.radius_um - r_um) / self.wall_width_um)
        return np.asarray(self.surround_um(x_mm, y_mm) - cup_um)


def fit_cup(disc: StandardDisc) -> CupFit:
    """Fits the cup model to a disc by Levenberg-Marquardt, starting from the best of 54 cups."""
    depth_mm = -disc.heights_um[FIT_POINTS] / 1000

    def misfit(theta: Floats) -> Floats:
        prior = (theta - _PRIOR_MEAN) / _PRIOR_SD
        return np.concatenate([MISFIT_WEIGHT * (_model(theta) - depth_mm), prior])

    def jacobian(theta: Floats) -> Floats:
        return np.hstack([MISFIT_WEIGHT * _derivatives(theta), np.diag(1 / _PRIOR_SD)])

    theta = leastsq(
        misfit, _start(depth_mm), Dfun=jacobian, col_deriv=True, ftol=1e-6, maxfev=60,
        full_output=True,
    )[0]  # fmt: skip
    if _hollow_mm(theta) < _MIN_HOLLOW_MM:
        theta = _with_surround(_NO_CUP, depth_mm)
    depth, radius, wall = (1000 * _sizes(theta)).tolist()
    u0, v0, a, b, c, d, z0 = theta[3:].tolist()
    rms_um = 1000 * float(np.sqrt(np.mean((_model(theta) - depth_mm) ** 2)))
    return CupFit(depth, radius, wall, 1000 * u0, 1000 * v0, a, b, c, d, 1000 * z0, rms_um)


def _sizes(theta: Floats) -> Floats:
    return np.asarray(np.exp(theta[:3].clip([-np.inf, -12, -12], 4)))


def _hollow_mm(theta: Floats) -> float:
    """How far the fitted cup's floor lies below the fitted rim, in millimetres.

    A small value exposes a false cup. A flat disc is often fitted as a wide cup plus a dome, which
    cancel out. That cup's large radius would make a healthy disc look badly damaged.
    """
    zm, r0, s = _sizes(theta)
    return float(zm - max(theta[7], theta[8], 0) * (r0 + 2 * s) ** 2)


def _with_surround(cup: Floats, depth_mm: Floats) -> Floats:
    du, dv = U_MM - cup[3], V_MM - cup[4]
    paraboloid = np.column_stack([du, dv, du * du, dv * dv, np.ones_like(du)])
    return np.concatenate([cup[:5], np.linalg.lstsq(paraboloid, depth_mm - _model(cup))[0]])


def _model(theta: Floats) -> Floats:
    zm, r0, s = _sizes(theta)
    u0, v0, a, b, c, d, z0 = theta[3:]
    du, dv = U_MM - u0, V_MM - v0
    cup = zm * expit((r0 - np.sqrt(du * du + dv * dv)) / s)
    return np.asarray(cup + (a + c * du) * du + (b + d * dv) * dv + z0)


def _derivatives(theta: Floats) -> Floats:
    zm, r0, s = _sizes(theta)
    u0, v0, a, b, c, d, _ = theta[3:]
    du, dv = U_MM - u0, V_MM - v0
    r = np.sqrt(du * du + dv * dv + 1e-12)
    inside = expit((r0 - r) / s)
    wall = zm * inside * (1 - inside) / s
    by_centre = wall * du / r - a - 2 * c * du, wall * dv / r - b - 2 * d * dv
    by_surround = du, dv, du * du, dv * dv, np.ones_like(du)
    return np.array([zm * inside, wall * r0, wall * (r - r0), *by_centre, *by_surround])


def _start(depth_mm: Floats) -> Floats:
    """The starting parameters for the cup fit: the candidate cup that best matches the disc."""
    candidates, shapes = _candidate_cups()
    norm2 = (shapes**2).sum(axis=1)
    depths = np.maximum(shapes @ depth_mm / norm2, 0.01)
    theta = candidates.copy()
    theta[:, 0] = np.log(depths)
    gain = MISFIT_WEIGHT**2 * (2 * depths * (shapes @ depth_mm) - depths**2 * norm2)
    best = theta[(gain - (((theta - _PRIOR_MEAN) / _PRIOR_SD) ** 2).sum(axis=1)).argmax()]
    return _with_surround(best, depth_mm)


@cache
def _candidate_cups() -> tuple[Floats, Floats]:
    shifts = (-0.2, 0.0, 0.2)
    candidates = np.array(
        [
            [0, np.log(r0), np.log(0.1), u0, v0, 0, 0, 0, 0, 0]
            for r0 in (0.2, 0.3, 0.42, 0.56, 0.72, 0.9)
            for u0 in shifts
            for v0 in shifts
        ]
    )
    paraboloid = np.column_stack([U_MM, V_MM, U_MM**2, V_MM**2, np.ones_like(U_MM)])
    shapes = np.array([_model(theta) for theta in candidates])
    return candidates, shapes - shapes @ paraboloid @ np.linalg.pinv(paraboloid)
