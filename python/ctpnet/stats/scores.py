"""Agreement between imputed and measured proteins. Arrays are cells x proteins.

Every score is per protein and across cells. NaN marks an unmeasured entry, which is left out.
"""

import numpy as np

from ctpnet.stats.clr import centre, clr

MIN_ANTIBODY_COUNTS = 20
MIN_GENES_DETECTED = 200
MIN_GENES_DETECTED_IN_SUBSET = 20
MIN_R_FOR_COVERAGE = 0.5
_NO_VARIATION = 1e-10


def usable_cells(
    genes_detected: np.ndarray, antibody_counts: np.ndarray, *, whole_transcriptome: bool
) -> np.ndarray:
    """The cells with enough RNA and antibody counts to train or to score on."""
    stained = np.nansum(antibody_counts, axis=1) >= MIN_ANTIBODY_COUNTS
    return stained & has_enough_genes(genes_detected, whole_transcriptome=whole_transcriptome)


def has_enough_genes(genes_detected: np.ndarray, *, whole_transcriptome: bool) -> np.ndarray:
    enough = MIN_GENES_DETECTED if whole_transcriptome else MIN_GENES_DETECTED_IN_SUBSET
    return genes_detected >= enough


def pearson(first: np.ndarray, second: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """Pearson's r of matching columns, within `groups` if given. A constant column scores 0."""
    return _cosine(*_deviations((first, second), groups))


def centred_r(
    predicted: np.ndarray, counts: np.ndarray, groups: np.ndarray | None = None
) -> np.ndarray:
    """The score that ranks methods: r after centring both sides over exactly these proteins."""
    return pearson(*_centred_pair(predicted, counts), groups)


def specific_r(
    predicted: np.ndarray,
    counts: np.ndarray,
    others: np.ndarray,
    groups: np.ndarray | None = None,
) -> np.ndarray:
    """The score that grades a protein: the partial r with `log1p(counts)`, given `others`.

    `others` comes from `mean_of_others`. Centring would lend a dead antibody the signal of the
    rest of the panel; holding that signal fixed does not.
    """
    predicted, truth, others = _deviations((predicted, np.log1p(counts), others), groups)
    return _cosine(
        predicted - _slope(others, predicted) * others, truth - _slope(others, truth) * others
    )


def mean_of_others(counts: np.ndarray) -> np.ndarray:
    """For each cell and antibody, the mean `log1p` count of the cell's other antibodies."""
    measured = ~np.isnan(counts)
    logged = np.log1p(np.where(measured, counts, 0), dtype=np.float64)
    n_others = measured.sum(axis=1, keepdims=True) - measured
    return (logged.sum(axis=1, keepdims=True) - logged) / np.maximum(n_others, 1)


def scaled_residuals(predicted: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """What staining added to the prediction, in the prediction's units.

    Studies differ in offset and gain, so centred truth is regressed on centred prediction and the
    residuals are divided by the slope. Proteins with r under 0.5 have no usable slope: NaN.
    """
    predicted, truth = _centred_pair(predicted, counts)
    missing = np.isnan(predicted) | np.isnan(truth)
    predicted, truth = _deviations((predicted, truth), None)
    usable = _cosine(predicted, truth) >= MIN_R_FOR_COVERAGE
    slope = np.where(usable, _slope(predicted, truth), np.nan)
    return np.where(missing, np.nan, truth / slope - predicted)


def interval_coverage(
    predicted: np.ndarray, lower: np.ndarray, upper: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """The share of cells whose staining lies in its interval; NaN where r is under 0.5."""
    residuals = scaled_residuals(predicted, counts)
    inside = (residuals >= lower - predicted) & (residuals <= upper - predicted)
    n_scored = np.isfinite(residuals).sum(axis=0)
    return np.where(n_scored > 0, inside.sum(axis=0) / np.maximum(n_scored, 1), np.nan)


def _centred_pair(predicted: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return centre(np.where(np.isnan(counts), np.nan, predicted)), clr(counts)


def _deviations(arrays: tuple[np.ndarray, ...], groups: np.ndarray | None) -> list[np.ndarray]:
    """Each array less its (group) means, over the entries that all have; 0 elsewhere."""
    present = ~np.any([np.isnan(array) for array in arrays], axis=0)
    results = [np.where(present, array, 0).astype(np.float64) for array in arrays]
    members = [slice(None)] if groups is None else [groups == group for group in np.unique(groups)]
    for rows in members:
        n_present = np.maximum(present[rows].sum(axis=0), 1)
        for result in results:
            result[rows] -= present[rows] * (result[rows].sum(axis=0) / n_present)
    return results


def _slope(cause: np.ndarray, effect: np.ndarray) -> np.ndarray:
    return (cause * effect).sum(axis=0) / np.maximum((cause**2).sum(axis=0), _NO_VARIATION)


def _cosine(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    first_squares, second_squares = (first**2).sum(axis=0), (second**2).sum(axis=0)
    varies = np.minimum(first_squares, second_squares) > _NO_VARIATION
    lengths = np.sqrt(np.where(varies, first_squares * second_squares, 1))
    return np.where(varies, (first * second).sum(axis=0) / lengths, 0)
