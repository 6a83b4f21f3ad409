"""Redraw docs/figures and measure the table of docs/biology.md again, from $CTPNET_DATA."""

import io
import os
import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scanpy as sc
from anndata import AnnData
from biology import (
    NEIGHBOURS,
    PATH,
    Cohorts,
    as_markdown,
    cells,
    findings,
    load_cohorts,
    nk_cells,
    rna_components,
    stage_shares,
)
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

import ctpnet

DOCS = Path(__file__).parent
UMAP_CELLS = 5000
LINEAGES = {
    **dict.fromkeys(["HSC", "Prog"], "Prog"),
    **dict.fromkeys(["T", "CTL", "NK"], "T, NK"),
    **dict.fromkeys(["ProB", "B", "Plasma"], "B"),
    **dict.fromkeys(["earlyEry", "lateEry"], "Erythroid"),
    **dict.fromkeys(["cDC", "pDC"], "DC"),
}


def umap(points: np.ndarray) -> np.ndarray:
    graph = AnnData(points)
    sc.pp.neighbors(graph, n_neighbors=NEIGHBOURS, use_rep="X")
    sc.tl.umap(graph)
    return graph.obsm["X_umap"]


def figures(sets: Cohorts, n_cells: int = UMAP_CELLS) -> dict[str, Figure]:
    blood, aml = (
        adata[np.random.default_rng(0).permutation(adata.n_obs)[:n_cells]].copy()
        for adata in (sets.pbmc4k, sets.aml)
    )
    blood.obsm["X_umap"] = umap(rna_components(blood))
    ctpnet.impute(blood)
    for space in ("rna", "proteins"):
        aml.obsm[f"X_umap_{space}"] = umap(aml.obsm[f"X_{space}"])
    return {
        "readme": ctpnet.pl.embedding(blood, ["CD4", "CD8", "CD45RO", "CD19", "CD11c"]),
        "aml_patients": patients(aml),
        "aml_path": ctpnet.pl.embedding(aml, PATH, basis="umap_proteins", rna=False),
        "aml_stages": stages(sets.aml),
        "lymphocytes": lymphocytes(sets),
    }


def patients(aml: AnnData) -> Figure:
    figure, axes = plt.subplots(2, 2, figsize=(9, 7), layout="constrained")
    labels = (aml.obs["patient"], aml.obs["cell_type"].astype(str).replace(LINEAGES))
    for row, groups, what, palette in zip(
        axes, labels, ("donor", "cell type"), ("tab20", "tab10"), strict=True
    ):
        for ax, space, title in zip(
            row, ("rna", "proteins"), ("RNA", "Imputed proteins"), strict=True
        ):
            handles = colour_by(ax, aml.obsm[f"X_umap_{space}"], groups, palette)
            ax.set_title(f"{title}, by {what}", fontsize=10)
        row[1].legend(
            handles=handles, loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, fontsize=8
        )
    return figure


def colour_by(ax: Axes, points: np.ndarray, groups: pd.Series, palette: str) -> list[plt.Line2D]:
    codes, names = pd.factorize(groups.astype(str), sort=True)
    colours = np.array(plt.get_cmap(palette).colors)
    ax.scatter(*points.T, c=colours[codes], s=3, linewidths=0)
    ax.set_axis_off()
    return [
        plt.Line2D([], [], marker="o", linestyle="", color=colour, label=name)
        for name, colour in zip(names, colours, strict=False)
    ]


def stages(aml: AnnData) -> Figure:
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.2), sharey=True, layout="constrained")
    shares = stage_shares(aml)
    order = (shares[1]["ProMono"] + shares[1]["Mono"]).sort_values().index[::-1]
    for ax, table, title in zip(
        axes, shares, ("From five imputed proteins", "The authors' RNA classifier"), strict=True
    ):
        table.loc[order].plot.barh(ax=ax, stacked=True, width=0.8, colormap="viridis", legend=False)
        ax.set(title=title, xlabel="Share of malignant cells", ylabel="", xlim=(0, 1))
    axes[1].legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return figure


def lymphocytes(sets: Cohorts) -> Figure:
    figure, axes = plt.subplots(1, 4, figsize=(12.5, 3.3), layout="constrained")
    for ax, (title, adata, x, y) in zip(
        axes,
        (
            ("T cells, pbmc4k", cells(sets.pbmc4k, "T_CD4", "T_CD8"), "CD4", "CD8"),
            (
                "CD4 T cells, pbmc3k",
                cells(sets.pbmc3k, "Naive CD4 T", "Memory CD4 T"),
                "CD45RA",
                "CD45RO",
            ),
            ("B lineage, vangalen_aml", cells(sets.aml, "ProB", "B", "Plasma"), "CD38", "CD27"),
            ("NK cells, pbmc3k", nk_cells(sets.pbmc3k), "CD56", "CD16"),
        ),
        strict=True,
    ):
        ctpnet.pl.density(adata, x, y, ax=ax).set_title(title, fontsize=10)
    return figure


def save(figure: Figure, path: Path) -> None:
    """Write a PNG with a palette, which is a third of the size."""
    figure.savefig(drawn := io.BytesIO(), dpi=110)
    image = Image.open(drawn).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(
        path, optimize=True
    )
    plt.close(figure)


def with_table(page: str, table: str) -> str:
    return re.sub(r"^\| Finding .*\n(\|.*\n)*", lambda _: table + "\n", page, flags=re.MULTILINE)


def main() -> None:
    if not (folder := os.environ.get("CTPNET_DATA")):
        sys.exit("Set CTPNET_DATA to the data folder.")
    sets = load_cohorts(Path(folder))
    print(table := as_markdown(findings(sets)))
    page = DOCS / "biology.md"
    page.write_text(with_table(page.read_text(encoding="utf-8"), table), encoding="utf-8")
    for name, figure in figures(sets).items():
        save(figure, DOCS / "figures" / f"{name}.png")


if __name__ == "__main__":
    main()
