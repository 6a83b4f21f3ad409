"""Antibodies that measured nothing, which must not teach."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ctpnet.inputs.antibodies import own_genes
from ctpnet.training.sets import TrainingSet

NO_SIGNAL = 0.2
CLEAR_SIGNAL = 0.5
# Gene expression that differs this much between clusters, as a share of the library, marks types.
MARKER_FOLD, MARKER_SHARE = 20, 1e-4
FEWEST_TO_JUDGE = 20
BRIGHT_COUNTS = 5


def without_dead_antibodies(sets: list[TrainingSet], species: str) -> list[TrainingSet]:
    """Move each set's dead antibodies to its `set_aside`.

    An antibody is dead if it never varies, or if RNA says nothing about it although its own gene
    marks one of the set's cell types and other studies show a clear signal.
    """
    cleaned = []
    for one in sets:
        elsewhere = [other.profile.signal for other in sets if other.study != one.study]
        usual = pd.concat(elsewhere, axis=1).median(axis=1) if elsewhere else pd.Series()
        antibodies = _without_unstained_donors(one)
        dead = [
            protein
            for protein, counts in antibodies.items()
            if counts.nunique() <= 1
            or (
                one.profile.signal.get(protein, 1) < NO_SIGNAL
                and usual.get(protein, 0) >= CLEAR_SIGNAL
                and _marks_a_type(one, own_genes(protein, species))
            )
        ]
        aside = one.set_aside | dict.fromkeys(dead, "dead")
        result = replace(one, antibodies=antibodies.drop(columns=dead), set_aside=aside)
        vars(result)["profile"] = one.profile  # The cells are the same.
        cleaned.append(result)
    return cleaned


def _marks_a_type(one: TrainingSet, genes: tuple[str, ...]) -> bool:
    counts = one.profile.cluster_counts
    own = counts[:, one.profile.genes.index.isin(genes)].sum(axis=1)
    totals = counts.sum(axis=1).clip(1)
    return bool((own / totals).max() > max(MARKER_SHARE, MARKER_FOLD * ((own + 1) / totals).min()))


def _without_unstained_donors(one: TrainingSet) -> pd.DataFrame:
    """Merging fills an antibody that a sample lacked with zeros, where even background is more."""
    if one.donors is None:
        return one.antibodies
    by_donor = one.antibodies.groupby(one.donors)
    silent = (by_donor.transform("max") == 0) & (by_donor.transform("count") >= FEWEST_TO_JUDGE)
    bright = one.antibodies.mask(silent).median() >= BRIGHT_COUNTS
    return one.antibodies.mask(silent & bright, np.float32("nan"))
