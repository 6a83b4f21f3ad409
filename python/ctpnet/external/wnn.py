"""Seurat's weighted nearest neighbours (Hao et al. 2021)."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix

from ctpnet.external.r import NamedMatrix, call_r_function, numbered, require_package, snippet

NEIGHBOURS = 20


@dataclass(frozen=True)
class WeightedNeighbours:
    """Seurat's `wsnn` graph without its diagonal, and the distances of its `weighted.nn`.

    `components` holds both sides' principal components, with unit length in each cell.
    """

    connectivities: csr_matrix
    distances: csr_matrix
    rna_weight: np.ndarray
    components: np.ndarray
    version: str
    n_neighbours: int = NEIGHBOURS


def weighted_neighbours(
    rna: csr_matrix, proteins: np.ndarray, rna_components: int, protein_components: int, seed: int
) -> WeightedNeighbours:
    """Run `FindMultiModalNeighbors` on the counts of the same cells."""
    require_package("Seurat")
    cells = numbered("cell", rna.shape[0])
    result = call_r_function(
        snippet("weighted_neighbours"),
        seed=seed,
        rna=NamedMatrix(rna, cells, numbered("gene", rna.shape[1])),
        proteins=NamedMatrix(proteins, cells, numbered("protein", proteins.shape[1])),
        rna_components=rna_components,
        protein_components=protein_components,
        neighbours=NEIGHBOURS,
    )
    shape, shared = (len(cells), len(cells)), result["shared"]
    graph = csr_matrix((shared["values"], shared["indices"], shared["pointers"]), shape, np.float32)
    graph.setdiag(0)
    graph.eliminate_zeros()
    pairs = np.repeat(np.arange(len(cells)), NEIGHBOURS), result["nearest"].ravel().astype(int)
    # A sparse matrix would lose a neighbour at a distance of exactly 0.
    distances = csr_matrix((result["distances"].ravel().clip(1e-12), pairs), shape, np.float32)
    sides = [side / np.linalg.norm(side, axis=1)[:, None] for side in result["components"].values()]
    components = np.hstack(sides).astype(np.float32)
    return WeightedNeighbours(
        graph, distances, result["rna_weight"], components, result["version"][0]
    )
