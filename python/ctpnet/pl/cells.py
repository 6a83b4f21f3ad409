"""Plots of imputed proteins in cells."""

from typing import TYPE_CHECKING

import numpy as np
from anndata import AnnData

from ctpnet.errors import InputError, first_few, warn
from ctpnet.pl.canvas import (
    GREY,
    PALE,
    colour_scale,
    crowd,
    dots,
    drawing_order,
    one_panel,
    panels,
)
from ctpnet.pl.gating import axis_limits, quadrant_counts, quadrant_labels
from ctpnet.pl.imputed import Imputed, Names, own_rna

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def embedding(
    adata: AnnData,
    proteins: Names,
    *,
    basis: str = "umap",
    rna: bool = True,
    columns: int = 5,
    layer: str | None = None,
    values: str = "auto",
    key: str = "ctpnet",
) -> "Figure":
    """Each imputed protein on an embedding, above the RNA of its own genes.

    Empty and unfamiliar cells are grey. Of more than 50,000 cells a random sample is drawn.

    Parameters
    ----------
    adata
        After `ctpnet.impute`, or with the proteins in `X`, in which case it has no RNA to show.
    proteins
        Names or aliases.
    basis
        The coordinates in `obsm`, with or without the prefix "X_".
    rna
        Whether to show the RNA, as `log1p` of counts per 10,000.
    columns
        Proteins in a row.
    layer, values
        Where the counts are and what they hold, as in `ctpnet.impute`.
    key
        The `key_added` of `ctpnet.impute`.
    """
    imputed = Imputed(adata, proteins, key)
    names, cells = list(imputed.table), drawing_order(adata.n_obs)
    points = _coordinates(adata, basis)[cells]
    expression = []
    if rna and not imputed.in_x:
        try:
            expression = own_rna(adata, names, layer=layer, values=values)
        except InputError as error:  # By the time of an embedding, X has often been scaled.
            if layer is not None or values != "auto":
                raise
            warn(f"The RNA is left out of the plot, as with rna=False. {error}")
    rna = bool(expression)
    figure, axes = panels(len(names), columns, 2.4, 2.15, stacked=1 + rna)
    for name, (ax, *_) in zip(names, axes, strict=True):
        levels = np.where(imputed.unfamiliar, np.nan, imputed.table[name])[cells]
        _colour_cells(ax, points, levels, imputed.label(name))
    for (genes, levels), (_, ax) in zip(expression, axes, strict=False):
        title = f"{' + '.join(genes[:3])}{' + …' * (len(genes) > 3)}, RNA"
        if not genes:
            title, levels = "No gene for it in the input", np.full(len(levels), np.nan)
        _colour_cells(ax, points, levels[cells], title)
    notes = [f"Imputed protein ({imputed.scale})" + " and RNA (log1p of counts per 10,000)" * rna]
    notes += [f"{len(cells):,} of {adata.n_obs:,} cells"] * (len(cells) < adata.n_obs)
    if imputed.unfamiliar.any() or imputed.table.isna().any(axis=None):
        notes.append("grey: unfamiliar or empty")
    figure.supxlabel("; ".join(notes), fontsize=8, color=GREY, wrap=True)
    return figure


def density(
    adata: AnnData, x: str, y: str, *, key: str = "ctpnet", ax: "Axes | None" = None
) -> "Axes":
    """Two imputed proteins against each other, coloured by density as in flow cytometry.

    The model's positivity thresholds are drawn as gates, with the share of cells in each region.
    A protein without a threshold gets no gate. Empty and unfamiliar cells are left out.

    Parameters
    ----------
    adata
        After `ctpnet.impute`, or with the proteins in `X`. Subset it for a parent population.
    x, y
        Names or aliases.
    key
        The `key_added` of `ctpnet.impute`.
    ax
        Where to draw; by default a new figure.
    """
    imputed = Imputed(adata, [x, y], key)
    if imputed.table.shape[1] < 2:
        raise InputError(f"{x} and {y} are the same protein. Name two different ones.")
    across, up = imputed.table[~imputed.unfamiliar].dropna().to_numpy().T
    if not len(across):
        raise InputError("No cell is left to plot, as empty and unfamiliar cells are left out.")
    ax = one_panel(ax, 3.8, 3.8)
    crowd(ax, across, up)
    gates = imputed.thresholds.to_numpy()
    for gate, draw in zip(gates, (ax.axvline, ax.axhline), strict=True):
        if not np.isnan(gate):
            draw(gate, color=GREY, linewidth=0.8, linestyle="--")
    for right, top, share in quadrant_labels(quadrant_counts(across, up, *gates), *gates):
        ax.text(
            (0.02, 0.98)[right],
            (0.01, 0.99)[top],
            share,
            ha=("left", "right")[right],
            va=("bottom", "top")[top],
            transform=ax.transAxes,
            fontsize=9,
        )
    x_label, y_label = map(imputed.label, imputed.table)
    ax.set(xlim=axis_limits(across, gates[0]), ylim=axis_limits(up, gates[1]))
    ax.set(xlabel=x_label, ylabel=y_label)
    left_out = adata.n_obs - len(across)
    note = f"{len(across):,} cells" + f"; {left_out:,} flagged left out" * bool(left_out)
    ax.set_title(note, fontsize=9, color=GREY)
    return ax


def _colour_cells(ax: "Axes", points: np.ndarray, levels: np.ndarray, title: str) -> None:
    known, style = ~np.isnan(levels), dots(len(levels))
    ax.scatter(*points[~known].T, color=PALE, **style)
    if known.any():
        scale = colour_scale(levels, 0.005)
        drawn = ax.scatter(
            points[known, 0], points[known, 1], c=levels[known], cmap="viridis", **scale, **style
        )
        bar = ax.figure.colorbar(drawn, cax=ax.inset_axes((1.01, 0.25, 0.035, 0.5)))
        bar.ax.tick_params(labelsize=7, length=2)
        bar.ax.set_frame_on(False)
    ax.set_title(title, fontsize=9.5)
    ax.margins(0.08, 0.04)
    ax.set_axis_off()


def _coordinates(adata: AnnData, basis: str) -> np.ndarray:
    for name in (f"X_{basis}", basis):
        if name in adata.obsm and np.shape(adata.obsm[name])[1] >= 2:
            return np.asarray(adata.obsm[name])[:, :2]
    raise InputError(
        f"obsm has no embedding {basis!r}; it holds {first_few(adata.obsm) or 'nothing'}. Compute "
        "one, as with scanpy.tl.umap, or name another in basis=."
    )
