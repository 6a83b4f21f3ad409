"""Which antibodies add to RNA, and which repeat it."""

import math
from typing import TYPE_CHECKING, Any

import pandas as pd

from ctpnet.errors import InputError
from ctpnet.pl.canvas import BLUE, PALE, panels, plain
from ctpnet.pl.imputed import Names, choose
from ctpnet.pl.quality import MOST_ROWS

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def common_share(result: Any, proteins: Names | None = None) -> "Figure":
    """Each antibody's share of signal that is common with RNA, highest first.

    Parameters
    ----------
    result
        What `ctpnet.joint.tilted_cca` returns.
    proteins
        Names or aliases. By default the whole panel.
    """
    shares = getattr(result, "common_share", None)
    if not isinstance(shares, pd.Series):
        raise InputError("This plot needs the result of ctpnet.joint.tilted_cca.")
    if proteins is not None:
        shares = shares[choose(proteins, shares.index)]
    shares = shares.sort_values(ascending=False, kind="stable")
    columns = math.ceil(len(shares) / MOST_ROWS)
    height = math.ceil(len(shares) / columns)
    figure, axes = panels(columns, columns, 5.0 if columns == 1 else 2.8, 0.19 * height + 0.8)
    for column, (ax,) in enumerate(axes):
        part = shares.iloc[column * height : (column + 1) * height]
        names = list(map(plain, part.index))
        common = ax.barh(names, part, color=BLUE)
        rest = ax.barh(names, 1 - part, left=part, color=PALE)
        ax.set(xlim=(0, 1), ylim=(height - 0.4, -0.6))
        ax.tick_params(labelsize=8)
    bars, labels = [common[0], rest[0]], ["Common with RNA", "Distinct, or noise"]
    figure.legend(bars, labels, loc="outside upper center", ncols=2, frameon=False, fontsize=9)
    figure.supxlabel("Share of the antibody's variance", fontsize=10)
    return figure
