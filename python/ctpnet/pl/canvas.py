"""Figures, panels and colours that all plots share. matplotlib is imported on first use."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from ctpnet.errors import InputError
from ctpnet.pl.gating import crowding

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

BLUE, ORANGE, GREY, PALE = "#2166ac", "#d95f02", "#555555", "#d4d4d4"
MOST_POINTS = 50_000
MOST_PANELS = 100
# Colours span at least this much, so that a protein that no cell has does not look patterned.
LEAST_CONTRAST = 1.0


def pyplot() -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib. Install it with `python -m pip install matplotlib`."
        ) from error
    return pyplot


def one_panel(ax: "Axes | None", width: float, height: float) -> "Axes":
    """The caller's axes, or those of a new figure of this size in inches."""
    if ax is None:
        ax = pyplot().figure(figsize=(width, height), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def panels(
    n_items: int, columns: int, width: float, height: float, *, stacked: int = 1
) -> tuple["Figure", list[list["Axes"]]]:
    """A grid with `stacked` panels, one above the other, for each item."""
    if n_items > MOST_PANELS:
        raise InputError(f"A figure holds {MOST_PANELS} proteins, not {n_items}. Name fewer.")
    columns = min(require_positive("columns", columns), n_items)
    rows = math.ceil(n_items / columns) * stacked
    figure = pyplot().figure(figsize=(columns * width, rows * height + 0.3), layout="constrained")
    grid = figure.add_gridspec(rows, columns, wspace=0.06)
    places = (divmod(item, columns) for item in range(n_items))
    return figure, [
        [
            one_panel(figure.add_subplot(grid[row * stacked + i, column]), 0, 0)
            for i in range(stacked)
        ]
        for row, column in places
    ]


def require_positive(option: str, number: int) -> int:
    if not isinstance(number, int | np.integer) or number < 1:
        raise InputError(f"{option} must be a whole number of at least 1, not {number!r}.")
    return number


def drawing_order(n_cells: int) -> np.ndarray:
    """The cells to draw, shuffled so that no sample of a merged object covers the others."""
    return np.random.default_rng(0).permutation(n_cells)[:MOST_POINTS]


def dots(n_points: int) -> dict[str, Any]:
    """Options of `scatter` that keep any number of points legible, and a PDF of them small."""
    size = np.clip(9000 / max(n_points, 1), 0.5, 14)
    return {"s": size, "linewidths": 0, "rasterized": True}


def colour_scale(levels: np.ndarray, tail: float) -> dict[str, Any]:
    """Limits of the colours, with this share of the cells beyond each."""
    known = levels[~np.isnan(levels)]
    low, high = np.quantile(known, [tail, 1 - tail]) if known.size else (0, 0)
    return {"vmin": low, "vmax": max(high, low + LEAST_CONTRAST)}


def crowd(ax: "Axes", x: np.ndarray, y: np.ndarray) -> None:
    """Draw points coloured by their density, the densest on top."""
    cells = drawing_order(len(x))
    if len(cells):
        colours = crowding(x[cells], y[cells])
        cells, colours = cells[np.argsort(colours)], np.sort(colours)
        ax.scatter(x[cells], y[cells], c=colours, cmap="turbo", vmin=0, **dots(len(cells)))


def plain(name: object) -> str:
    """A name from the data, kept from being read as a formula."""
    return str(name).replace("$", r"\$")
