"""Small paired data sets whose truth is known."""

import anndata
import numpy as np
import pandas as pd
from scipy import sparse

MARKERS = {"CD3": "CD3E", "CD19": "CD19", "CD14": "CD14", "CD56": "NCAM1"}
GENES = [*MARKERS.values(), *(f"GENE{number}" for number in range(76))]
PROGRAMMES = np.random.default_rng(0).normal(0, 1, (len(MARKERS), len(GENES)))
PROGRAMMES[:, : len(MARKERS)] = 5 * np.eye(len(MARKERS)) - 3


def paired_cells(n_cells=300, seed=0, **extra_antibodies):
    """Four cell types, each bright for one of `MARKERS`. An extra antibody is given by its mean
    count, or by the mean for each type."""
    rng = np.random.default_rng(seed)
    types = rng.integers(len(MARKERS), size=n_cells)
    means = dict(zip(MARKERS, 10 + 200 * np.eye(len(MARKERS)), strict=True)) | extra_antibodies
    obs = pd.DataFrame({"type": types}, index=[f"cell{seed}-{i}" for i in range(n_cells)])
    counts = sparse.csr_matrix(rng.poisson(3 * np.exp(PROGRAMMES[types])).astype(np.float32))
    cells = anndata.AnnData(counts, obs, pd.DataFrame(index=GENES))
    cells.obsm["protein_counts"] = pd.DataFrame(
        {
            name: rng.poisson(np.broadcast_to(mean, len(MARKERS))[types])
            for name, mean in means.items()
        },
        index=obs.index,
    )
    return cells


def contrast(predicted, cells, protein, cell_type):
    """How much higher a protein is in one type than in the others."""
    of_type = (cells.obs["type"] == cell_type).to_numpy()
    return predicted[protein][of_type].mean() - predicted[protein][~of_type].mean()
