"""The arithmetic of two-marker plots, which the report draws too, without matplotlib."""

import numpy as np
from scipy.ndimage import gaussian_filter, map_coordinates

DENSITY_BINS = 96


def axis_limits(values: np.ndarray, threshold: float = np.nan) -> tuple[float, float]:
    """A range that holds the values and the gate, with a margin."""
    shown = np.append(values, threshold)
    low, high = float(np.nanmin(shown)), float(np.nanmax(shown))
    margin = 0.08 * (high - low) or 0.5
    return low - margin, high + margin


def crowding(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The density of points around each point, from 0 to 1 on a square-root scale."""
    limits = [axis_limits(x), axis_limits(y)]
    smooth = gaussian_filter(np.histogram2d(x, y, DENSITY_BINS, limits)[0], 2)
    places = [
        (values - low) / (high - low) * DENSITY_BINS - 0.5
        for values, (low, high) in zip((x, y), limits, strict=True)
    ]
    density = map_coordinates(smooth, places, order=1)
    return np.sqrt(density / density.max())


def quadrant_counts(
    x: np.ndarray, y: np.ndarray, x_threshold: float, y_threshold: float
) -> np.ndarray:
    """Cells by [x positive, y positive]. Without a threshold (NaN) no cell is positive."""
    return np.bincount(2 * (x > x_threshold) + (y > y_threshold), minlength=4).reshape(2, 2)


def quadrant_labels(
    counts: np.ndarray, x_threshold: float, y_threshold: float
) -> list[tuple[int, int, str]]:
    """(right, top, share) for each region that the thresholds make: four, two or none."""
    sides = [(0,) if np.isnan(threshold) else (0, 1) for threshold in (x_threshold, y_threshold)]
    labels = [
        (right, top, f"{counts[right, top] / counts.sum():.1%}")
        for right in sides[0]
        for top in sides[1]
    ]
    return labels if len(labels) > 1 else []
