"""Plots of imputed proteins in groups of cells."""

from typing import TYPE_CHECKING, Any

import numpy as np
from anndata import AnnData

from ctpnet.errors import InputError, first_few
from ctpnet.pl.canvas import GREY, colour_scale, one_panel, plain, pyplot
from ctpnet.pl.imputed import Imputed, Names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_GROUPS = 200
LARGEST_DOT = 230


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
    colours, scale = means.to_numpy(), colour_scale(means.to_numpy(), 0)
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
