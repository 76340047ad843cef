"""The disc's heights on concentric rings, measured between the blood vessels.

Vessels run outward, so a circle around the disc crosses each as a narrow ridge. The lowest height
within a short arc is then the height of the tissue beside the vessel.
"""

import numpy as np
from scipy import ndimage

from app.analysis.topography.frame import StandardDisc

_RINGS_MM = np.linspace(0.125, 1.175, 8)[:, None]
_ANGLES = (np.arange(72) + 0.5) * 2 * np.pi / 72
_ARC_POINTS = 5
_BROAD_HARMONICS = 3

NAMES = (
    *(f"between_ring_{ring}_octant_{octant}" for ring in range(8) for octant in range(8)),
    *(f"between_ring_{ring}_um" for ring in range(8)),
    *(
        f"between_ring_{ring}_{term}_{harmonic}_um"
        for term in ("cos", "sin")
        for ring in range(1, 8, 2)
        for harmonic in (1, 2, 3)
    ),
)


def measure(disc: StandardDisc) -> dict[str, float]:
    """Computes a disc's mean height in each ring and octant, and each ring's Fourier terms."""
    rings = disc.at(-_RINGS_MM * np.cos(_ANGLES), _RINGS_MM * np.sin(_ANGLES))
    # The disc's broad shape is subtracted first, or its slopes would be mistaken for vessels.
    broad = np.fft.irfft(np.fft.rfft(rings)[:, :_BROAD_HARMONICS], len(_ANGLES))
    rings = broad + ndimage.minimum_filter1d(rings - broad, _ARC_POINTS, mode="wrap")
    rings -= rings[-2:].mean()
    octants = rings.reshape(8, 8, -1).mean(axis=2)
    shares = octants / (max(-octants.min(), 0) + 200)
    harmonics = 2 * rings[1::2] @ np.exp(1j * np.outer(_ANGLES, (1, 2, 3))) / len(_ANGLES)
    values = np.concatenate([shares, rings.mean(axis=1), harmonics.real, harmonics.imag], axis=None)
    return dict(zip(NAMES, values.tolist(), strict=True))
