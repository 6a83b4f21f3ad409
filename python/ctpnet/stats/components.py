"""Log-normalisation, principal components and clusters of sparse counts."""

import warnings

import numpy as np
from scipy import sparse
from scipy.cluster.vq import kmeans2
from scipy.linalg import qr, svd

N_TYPES = 8
N_TYPE_COMPONENTS = 12


def row_sums(matrix: sparse.csr_matrix) -> np.ndarray:
    return matrix @ np.ones(matrix.shape[1], dtype=matrix.dtype)


def with_values(matrix: sparse.csr_matrix, values: np.ndarray) -> sparse.csr_matrix:
    """The same pattern with other values, sharing its index arrays."""
    result = sparse.csr_matrix(matrix.shape, dtype=values.dtype)
    result.data, result.indices, result.indptr = values, matrix.indices, matrix.indptr
    return result


def scale_rows(matrix: sparse.csr_matrix, factors: np.ndarray) -> sparse.csr_matrix:
    values = np.repeat(factors.astype(np.float32), np.diff(matrix.indptr))
    values *= matrix.data
    return with_values(matrix, values)


def log_normalize(
    counts: sparse.csr_matrix, target: float = 1e4, library: np.ndarray | None = None
) -> sparse.csr_matrix:
    """`log1p(counts * target / library)`; the library is the cell's total unless given."""
    library = row_sums(counts) if library is None else library
    result = scale_rows(counts, target / np.where(library > 0, library, 1))
    np.log1p(result.data, out=result.data)
    return result


def principal_components(
    matrix: sparse.csr_matrix, n_components: int, seed: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Scores (cells x k) and loadings (genes x k) by randomised SVD; centring stays implicit."""
    means = np.asarray(matrix.mean(axis=0))
    width = min(n_components + 10, *matrix.shape)
    basis = np.random.default_rng(seed).standard_normal((matrix.shape[1], width), np.float32)
    for _ in range(4):
        left = qr(matrix @ basis - means @ basis, mode="economic")[0]
        basis = matrix.T @ left - means.T * left.sum(axis=0)
    loadings = svd(basis, full_matrices=False)[0][:, :n_components]
    return matrix @ loadings - means @ loadings, loadings


def cluster_cells(
    counts: sparse.csr_matrix, n_clusters: int = N_TYPES, seed: int = 0
) -> np.ndarray:
    """A stand-in for cell types: k-means on 12 principal components of the RNA."""
    scores, _ = principal_components(log_normalize(counts), N_TYPE_COMPONENTS, seed)
    n_clusters = min(n_clusters, len(np.unique(scores.round(4), axis=0)))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "One of the clusters is empty")
        return kmeans2(scores.astype(np.float64), n_clusters, iter=25, minit="++", seed=seed)[1]
