"""Counts drawn from known expression, for the denoisers' tests."""

import numpy as np
from scipy.sparse import csr_matrix


def planted_counts(cells=200, genes=60, seed=0):
    """Counts, gene names, and the true means at the mean library size.

    Three cell types differ in the first two thirds of the genes; the others are constant.
    """
    profiles = np.random.default_rng(0).lognormal(0, 1, (3, genes))
    varying = genes * 2 // 3
    profiles[:, :varying] *= varying / profiles[:, :varying].sum(axis=1, keepdims=True)
    profiles[:, varying:] = 1
    rng = np.random.default_rng(seed)
    truth = profiles[rng.integers(3, size=cells)]
    depth = rng.uniform(0.5, 1.5, (cells, 1))
    counts = csr_matrix(rng.poisson(truth * depth).astype(np.float32))
    return counts, [f"G{gene}" for gene in range(genes)], truth * depth.mean()


def error(estimate, truth):
    return np.abs(estimate - truth).sum() / truth.sum()


def normalised(counts):
    dense = counts.toarray()
    libraries = dense.sum(axis=1, keepdims=True)
    return dense / libraries * libraries.mean()


def with_empty(counts, cell, gene):
    dense = counts.toarray()
    dense[cell], dense[:, gene] = 0, 0
    return csr_matrix(dense)
