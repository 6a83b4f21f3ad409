"""The figures of docs/joint.md, on the paired sets in $CTPNET_DATA.

python benchmarks/joint.py cost      Tilted-CCA's time and memory on liu_covid
python benchmarks/joint.py shares    common shares against held-out accuracy on cite_bmmc
"""

import argparse
import os
import resource
import time
from pathlib import Path

import anndata
import numpy as np
import pandas as pd

import ctpnet

FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "common_share.png"


def cost(paired: Path) -> None:
    wall, processor = time.perf_counter(), time.process_time()
    result = ctpnet.joint.tilted_cca(paired / "liu_covid.h5ad")
    print(f"{result}: {time.perf_counter() - wall:.0f} s")
    print(f"Processor time: {time.process_time() - processor:.0f} s")
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GiB")
    print("Shares, of which CD3's antibody gave no signal:")
    print(result.common_share[["CD3", "CD4", "CD8", "CD19"]].round(3).to_string())


def shares(paired: Path) -> None:
    cells = anndata.read_h5ad(paired / "cite_bmmc.h5ad")
    print("Planted antibodies, one at a time:")
    for name, counts in planted(cells.obsm["protein_counts"]).items():
        panel = cells.obsm["protein_counts"].assign(Planted=counts)
        share = ctpnet.joint.tilted_cca(cells, protein=panel, tilt=0.5).common_share["Planted"]
        print(f"  {name}: {share:.3f}")

    result = ctpnet.joint.tilted_cca(cells)
    ctpnet.pl.common_share(result).savefig(FIGURE, dpi=110)
    model = ctpnet.train(cells)
    table = model.protein_table()[["specific_r", "grade"]].join(result.common_share)
    print(table.sort_values("common_share").round(2).to_string())
    share, accuracy = table["common_share"], table["specific_r"]
    print(f"Specific r in {model.card['validation']}")
    print(f"Against the share: Pearson {share.corr(accuracy):.2f}", end=", ")
    print(f"Spearman {share.corr(accuracy, method='spearman'):.2f}")
    gaps = (np.sqrt(share) - accuracy).abs()
    print(f"Gap to the share's square root: mean {gaps.mean():.3f}, most {gaps.max():.3f}")


def planted(panel: pd.DataFrame) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    stickiness = np.exp(np.log1p(panel).mean(axis=1))
    return {
        "Poisson noise": rng.poisson(20, len(panel)),
        "CD4, shuffled over cells": rng.permutation(panel["CD4"]),
        "noise that follows each cell's staining": rng.poisson(20 * stickiness / stickiness.mean()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parts = {"cost": cost, "shares": shares}
    parser.add_argument("part", choices=parts)
    part = parts[parser.parse_args().part]
    if "CTPNET_DATA" not in os.environ:
        parser.error("Set CTPNET_DATA to the data folder.")
    part(Path(os.environ["CTPNET_DATA"]) / "paired")


if __name__ == "__main__":
    main()
