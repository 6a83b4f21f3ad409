"""Tilted-CCA (Lin and Zhang, PNAS 2023): what RNA and protein share, and what only one has."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ctpnet.errors import InputError
from ctpnet.joint.canonical import canonical_scores, common_part
from ctpnet.joint.modalities import read_modalities, require_components
from ctpnet.joint.share import common_share
from ctpnet.joint.tilt import choose_tilt

GRAPH_CELLS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class TiltedCCA:
    """The canonical scores of RNA and protein, each split into a common and a distinct part.

    Attributes
    ----------
    cells
        The names of the rows: every cell of the input, in order.
    common, distinct_rna, distinct_protein
        Cells x k. In each dimension the two distinct parts are orthogonal.
    scores_rna, scores_protein
        The canonical scores: `common` plus that side's distinct part.
    correlations
        The k canonical correlations, in falling order.
    tilt
        For each dimension, from 0 (the common part is the RNA's score) to 1 (the protein's).
    common_share
        By protein, the share of its antibody's variance that RNA explains, from 0 to 1.
    """

    cells: pd.Index
    common: np.ndarray
    scores_rna: np.ndarray
    scores_protein: np.ndarray
    correlations: np.ndarray
    tilt: np.ndarray
    common_share: pd.Series

    @property
    def distinct_rna(self) -> np.ndarray:
        return self.scores_rna - self.common

    @property
    def distinct_protein(self) -> np.ndarray:
        return self.scores_protein - self.common

    def __repr__(self) -> str:
        sizes = f"{len(self.cells):,} cells, {len(self.tilt)} dimensions"
        return f"TiltedCCA({sizes}, {len(self.common_share)} proteins)"


def tilted_cca(
    adata: Any,
    *,
    protein: Any = None,
    rna_components: int = 30,
    protein_components: int = 18,
    tilt: float | None = None,
    antibody_names: Mapping[str, str | None] | None = None,
    layer: str | None = None,
    values: str = "auto",
    seed: int = 0,
) -> TiltedCCA:
    """Separate what RNA and antibodies both show from what only one of them shows.

    Parameters
    ----------
    adata
        An AnnData, a MuData or a path, with measured antibody counts. It is not changed.
    protein, rna_components, protein_components, antibody_names, layer, values, seed
        As in `embed`. The result has as many dimensions as the side with fewer components.
    tilt
        One tilt from 0 to 1 for all dimensions. By default each dimension's is chosen so that
        the neighbour graph of the common part matches the one that both modalities share.
    """
    require_components(rna_components, protein_components)
    if tilt is not None and not (isinstance(tilt, int | float | np.number) and 0 <= tilt <= 1):
        raise InputError(f"tilt must be a number from 0 to 1, or None, not {tilt!r}.")
    both = read_modalities(adata, antibody_names, protein=protein, layer=layer, values=values)
    rna = both.rna_components(rna_components, seed)
    staining = both.protein_components(protein_components)
    first, second, correlations = canonical_scores(rna, staining)
    if tilt is None:
        rows = np.random.default_rng(seed).permutation(len(rna))[:GRAPH_CELLS]
        common_at = partial(common_part, first[rows], second[rows], correlations)
        tilts = choose_tilt(common_at, rna[rows], staining[rows], len(correlations))
    else:
        tilts = np.full(len(correlations), float(tilt))
    return TiltedCCA(
        cells=both.cells,
        common=both.spread(common_part(first, second, correlations, tilts)),
        scores_rna=both.spread(first),
        scores_protein=both.spread(second),
        correlations=correlations,
        tilt=tilts,
        common_share=common_share(rna, both.proteins),
    )
