"""80% intervals for what staining would measure."""

from dataclasses import dataclass

import numpy as np

LEVEL = 0.8
USUAL_DEPTH = 1000.0
DEPTH_RANGE = (20.0, 5000.0)


@dataclass(frozen=True)
class Intervals:
    """Half-widths on the `clr` scale: one for each protein, widened for shallow cells."""

    half_widths: np.ndarray
    depth_exponent: float

    def depth_factors(self, depth: np.ndarray) -> np.ndarray:
        """`depth` is each cell's counts in the network's genes."""
        return (depth.clip(*DEPTH_RANGE) / USUAL_DEPTH) ** -self.depth_exponent
