"""Plots of imputed proteins in cells."""

from typing import TYPE_CHECKING, Any

import numpy as np
from anndata import AnnData

from ctpnet.errors import InputError, first_few
from ctpnet.pl.canvas import (
    GREY,
    PALE,
    crowd,
    dots,
    drawing_order,
    one_panel,
    panels,
    plain,
    pyplot,
)
from ctpnet.pl.gating import axis_limits, quadrant_counts, quadrant_labels
from ctpnet.pl.imputed import Imputed, Names, own_rna

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_GROUPS = 200
LARGEST_DOT = 230
# Colours span at least this much, so that a protein that no cell has does not look patterned.
LEAST_CONTRAST = 1.0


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
    rna = rna and not imputed.in_x
    expression = own_rna(adata, names, layer=layer, values=values) if rna else []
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


def dotplot(
    adata: AnnData, proteins: Names, groupby: str, *, key: str = "ctpnet", ax: "Axes | None" = None
) -> "Axes":
    """For each group of cells, the share that is positive for each protein, and its mean.

    Imputed values are never zero, so positive means above the model's threshold. A protein
    without one is drawn as squares, which show the mean alone. Empty and unfamiliar cells are
    left out, and a group's label says so if they are over a tenth of it.

    Parameters
    ----------
    adata
        After `ctpnet.impute`, or with the proteins in `X`.
    proteins
        Names or aliases.
    groupby
        A column of `obs`.
    key
        The `key_added` of `ctpnet.impute`.
    ax
        Where to draw; by default a new figure.
    """
    imputed = Imputed(adata, proteins, key)
    groups = _groups(adata, groupby)
    table = imputed.table.astype(float)
    table.loc[imputed.unfamiliar] = np.nan
    means = table.groupby(groups, observed=True).mean()
    is_positive = (table > imputed.thresholds).astype(float).where(table.notna())
    shares = is_positive.groupby(groups, observed=True).mean().to_numpy()
    flagged = table.iloc[:, 0].isna().groupby(groups, observed=True).mean()
    labels = [
        plain(group) + f" ({share:.0%} flagged)" * (share > 0.1) for group, share in flagged.items()
    ]

    height, width = means.shape
    margin = 2.3 + 0.08 * max(map(len, labels))
    ax = one_panel(ax, 0.33 * width + margin, max(0.3 * height + 1.2, 3))
    rows, places = np.indices(means.shape)
    gated = imputed.thresholds.notna().to_numpy()[places]
    colours, scale = means.to_numpy(), _colour_scale(means.to_numpy(), 0)
    for chosen, marker, sizes in (
        (gated, "o", LARGEST_DOT * shares),
        (~gated, "s", np.full(means.shape, 0.5 * LARGEST_DOT)),
    ):
        chosen = chosen & ~np.isnan(colours)
        drawn = ax.scatter(
            places[chosen],
            rows[chosen],
            sizes[chosen],
            colours[chosen],
            marker=marker,
            cmap="Blues",
            edgecolors=GREY,
            linewidths=0.4,
            **scale,
        )
    names = [plain(name) + imputed.caution(name) for name in means]
    ax.set_xticks(range(width), names, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(height), labels)
    ax.set(xlim=(-0.6, width - 0.4), ylim=(height - 0.4, -0.6))
    _explain_dots(ax, drawn, f"Mean imputed {imputed.scale}", has_squares=not gated.all())
    return ax


def _explain_dots(ax: "Axes", drawn: Any, colour: str, *, has_squares: bool) -> None:
    entries = [("o", share * LARGEST_DOT, f"{share:.0%}") for share in (0.1, 0.5, 1)]
    entries += [("s", 0.5 * LARGEST_DOT, "no threshold")] * has_squares
    style = {"linestyle": "", "color": GREY, "markerfacecolor": "white", "markeredgewidth": 0.6}
    handles = [
        pyplot().Line2D([], [], marker=marker, markersize=area**0.5, label=label, **style)
        for marker, area, label in entries
    ]
    ax.legend(
        handles=handles,
        title="Positive cells",
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        frameon=False,
        fontsize=8,
        title_fontsize=9,
        labelspacing=0.9,
    )
    bar = ax.figure.colorbar(drawn, ax=ax, location="top", aspect=25, shrink=0.5, pad=0.02)
    bar.set_label(colour, fontsize=9)
    bar.ax.tick_params(labelsize=8)


def _colour_cells(ax: "Axes", points: np.ndarray, levels: np.ndarray, title: str) -> None:
    known, style = ~np.isnan(levels), dots(len(levels))
    ax.scatter(*points[~known].T, color=PALE, **style)
    if known.any():
        scale = _colour_scale(levels, 0.005)
        drawn = ax.scatter(*points[known].T, c=levels[known], cmap="viridis", **scale, **style)
        bar = ax.figure.colorbar(drawn, cax=ax.inset_axes((1.01, 0.25, 0.035, 0.5)))
        bar.ax.tick_params(labelsize=7, length=2)
        bar.ax.set_frame_on(False)
    ax.set_title(title, fontsize=9.5)
    ax.set_axis_off()


def _colour_scale(levels: np.ndarray, tail: float) -> dict[str, Any]:
    known = levels[~np.isnan(levels)]
    low, high = np.quantile(known, [tail, 1 - tail]) if known.size else (0, 0)
    return {"vmin": low, "vmax": max(high, low + LEAST_CONTRAST)}


def _coordinates(adata: AnnData, basis: str) -> np.ndarray:
    for name in (f"X_{basis}", basis):
        if name in adata.obsm and adata.obsm[name].shape[1] >= 2:
            return np.asarray(adata.obsm[name])[:, :2]
    raise InputError(
        f"obsm has no embedding {basis!r}; it holds {first_few(adata.obsm) or 'nothing'}. Compute "
        "one, as with scanpy.tl.umap, or name another in basis=."
    )


def _groups(adata: AnnData, column: str) -> Any:
    if column not in adata.obs:
        raise InputError(f"obs has no column {column!r}. It has {first_few(adata.obs.columns, 8)}.")
    n_groups = adata.obs[column].nunique()
    if not 0 < n_groups <= MOST_GROUPS:
        raise InputError(
            f"obs[{column!r}] has {n_groups:,} values, and a dot plot holds 1 to {MOST_GROUPS} "
            "groups. Give a column of clusters or cell types."
        )
    return adata.obs[column].array
