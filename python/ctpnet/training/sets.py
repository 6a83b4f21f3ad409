"""Paired cells, with their genes and antibodies identified, ready to be pooled."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from ctpnet.errors import InputError
from ctpnet.inputs.antibodies import protein_counts, resolve_antibodies
from ctpnet.inputs.counts import Counts
from ctpnet.inputs.genes import Gene, identify_genes
from ctpnet.inputs.matrices import stack
from ctpnet.inputs.paired import Paired
from ctpnet.inputs.transcriptome import housekeeping_places, is_whole_transcriptome
from ctpnet.model.gene_view import GeneView
from ctpnet.model.model import Model
from ctpnet.stats.scores import MIN_ANTIBODY_COUNTS, usable_cells
from ctpnet.training.profiles import Profile, profile_cells

BLOCK_CELLS = 2048
SAMPLE_CELLS = 4000
FEWEST_CELLS = 10
DONOR_COLUMNS = ("donor", "donor_id", "patient", "patient_id")
AGGREGATE_FOLD = 30
FEWEST_SHARED_TO_MATCH = 8


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Cells of one study that share their genes and their panel.

    Attributes
    ----------
    genes
        The identity of each column of `counts`.
    absent_genes
        "zero" or "unmeasured" as the user said, "silent" for a whole transcriptome otherwise.
    rows
        The cells of `counts` that are in use, in increasing order.
    antibodies
        Those cells' counts for each protein, with clones added up. NaN is unmeasured.
    """

    name: str
    study: str
    tissue: str
    counts: Counts
    genes: list[Gene | None]
    absent_genes: str
    rows: np.ndarray
    antibodies: pd.DataFrame
    donors: np.ndarray | None = None
    set_aside: dict[str, str] = field(default_factory=dict)
    n_aggregates: int = 0

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_whole(self) -> bool:
        return self.absent_genes != "unmeasured"

    def subset(self, keep: np.ndarray) -> "TrainingSet":
        donors = None if self.donors is None else self.donors[keep]
        antibodies = self.antibodies.iloc[keep].dropna(axis=1, how="all")
        return replace(self, rows=self.rows[keep], antibodies=antibodies, donors=donors)

    def blocks(self) -> Iterator[sparse.csr_matrix]:
        """The counts of the cells in use."""
        for start in np.unique(self.rows // BLOCK_CELLS) * BLOCK_CELLS:
            first, last = np.searchsorted(self.rows, [start, start + BLOCK_CELLS])
            yield self.counts.read(start, start + BLOCK_CELLS)[self.rows[first:last] - start]

    def matrix(self) -> sparse.csr_matrix:
        return stack(list(self.blocks()))

    def sample(self) -> "TrainingSet":
        """Few enough cells to hold in memory."""
        if len(self) <= SAMPLE_CELLS:
            return self
        drawn = np.random.default_rng(0).choice(len(self), SAMPLE_CELLS, replace=False)
        return self.subset(np.sort(drawn))

    def view(self, model: Model, *, strict: bool = True) -> GeneView:
        absent_genes = "auto" if self.absent_genes == "silent" else self.absent_genes
        return GeneView(model, self.counts, absent_genes, strict=strict)

    @cached_property
    def profile(self) -> Profile:
        sample = self.sample()
        return profile_cells(sample.matrix(), self.genes, sample.antibodies)


def sets_from(
    paired: Paired,
    species: str,
    *,
    absent_genes: str,
    donor_key: str | None,
    antibody_names: Mapping[str, str | None],
) -> list[TrainingSet]:
    """The usable cells of one input, as a set for each study that it names."""
    counts = paired.counts
    genes = identify_genes(counts.features, species)
    if absent_genes == "auto":
        housekeeping = housekeeping_places({gene.symbol for gene in genes if gene})
        whole = is_whole_transcriptome(len(housekeeping), len(genes))
        absent_genes = "silent" if whole else "unmeasured"
    overrides = {name: to for name, to in antibody_names.items() if name in paired.antibodies}
    panel = resolve_antibodies(list(paired.antibodies), overrides, species=species)
    antibodies = protein_counts(paired.antibodies, panel)
    if antibodies.shape[1] < 2:
        raise InputError(
            f"{paired.name} has {antibodies.shape[1]} antibodies besides its controls. Proteins "
            "are learned relative to each other, so at least 2 are needed. If some were set aside "
            "wrongly, name their proteins with antibody_names."
        )

    detected = np.concatenate([(block > 0).getnnz(axis=1) for block in counts.blocks()])
    whole = absent_genes != "unmeasured"
    usable = usable_cells(detected, antibodies.to_numpy(), whole_transcriptome=whole)
    if usable.sum() < FEWEST_CELLS:
        raise InputError(
            f"{paired.name} has {usable.sum()} cells with enough detected genes and at least "
            f"{MIN_ANTIBODY_COUNTS} antibody counts; training needs {FEWEST_CELLS}. "
            "Give more cells."
        )
    totals = antibodies.sum(axis=1).to_numpy()
    aggregates = totals > AGGREGATE_FOLD * np.median(totals[usable])
    aside = panel[panel["kind"] != "protein"]
    everything = TrainingSet(
        name=paired.name,
        study=paired.name,
        tissue="",
        counts=counts,
        genes=genes,
        absent_genes=absent_genes,
        rows=np.arange(len(usable)),
        antibodies=antibodies,
        donors=_donors(paired, donor_key),
        set_aside=dict(zip(aside["antibody"], aside["kind"], strict=True)),
    )
    studies, tissues = (_labels(counts, column) for column in ("study", "tissue"))
    studies = np.full(len(usable), paired.name) if studies is None else studies
    names = np.unique(studies[usable & ~aggregates]).tolist()
    return [
        replace(
            everything.subset(np.flatnonzero(usable & ~aggregates & (studies == study))),
            name=paired.name if len(names) == 1 else f"{paired.name}: {study}",
            study=study,
            tissue="" if tissues is None else ", ".join(np.unique(tissues[studies == study])),
            n_aggregates=int((aggregates & (studies == study)).sum()),
        )
        for study in names
    ]


def without_repeats(sets: list[TrainingSet]) -> list[TrainingSet]:
    """Keep a cell that is in two sets of one study only where it has more genes.

    Barcodes get renamed and reused, so a cell is known by its antibody counts.
    """
    kept: dict[int, TrainingSet] = {}
    for index in sorted(range(len(sets)), key=lambda index: -len(sets[index].genes)):
        current = sets[index]
        for earlier in kept.values():
            shared = current.antibodies.columns.intersection(earlier.antibodies.columns)
            if earlier.study == current.study and len(shared) >= FEWEST_SHARED_TO_MATCH:
                own, other = (
                    pd.util.hash_pandas_object(one.antibodies[shared], index=False)
                    for one in (current, earlier)
                )
                if (repeated := own.isin(other).to_numpy()).any():
                    current = current.subset(np.flatnonzero(~repeated))
        if len(current):
            kept[index] = current
    return [kept[index] for index in sorted(kept)]


def _donors(paired: Paired, donor_key: str | None) -> np.ndarray | None:
    for column in DONOR_COLUMNS if donor_key is None else (donor_key,):
        if (labels := _labels(paired.counts, column)) is not None:
            return labels
    if donor_key is not None:
        raise InputError(f"{paired.name} has no column {donor_key!r} to take donors from.")
    return None


def _labels(counts: Counts, column: str) -> np.ndarray | None:
    values = counts.obs_column(column)
    return None if values is None else np.asarray(values, dtype=object).astype(str)
