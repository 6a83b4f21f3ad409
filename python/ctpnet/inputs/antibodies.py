"""Which protein each antibody measures, and which rows of a panel are no protein at all."""

import re
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files

import pandas as pd

from ctpnet.errors import InputError, first_few
from ctpnet.inputs.antibody_spelling import (
    comparable,
    storage_safe,
    to_ascii,
    without_kit_marks,
    words,
)
from ctpnet.inputs.genes_spelling import fold
from ctpnet.inputs.genes_table import gene_table

_HASHTAG = re.compile(r"hash|\b(?:hto|cmo)(?:\d|\b)|\bsample ?(?:tag|multiplex)")
_ISOTYPE = re.compile(
    r"isotype|\b(?:iso|ctrl|control)\d?\b|\b(?:mouse|rat|[mr])? ?igg ?(?:1|2 ?[abc]?|3)k?(?:iso\w*)?\b"
    r"|\b(?:hamster|rabbit|goat) ?igg"
)
_COUNTER = re.compile(
    r"(?:unmapped|no match|bad struct|total (?:reads|counts|umis?)|unassigned|ambiguous|blank|)"
    r"(?: ?\d+)?"
)
# Names that exports cut at a space or a Greek letter, and the catalogue's antibody that they were.
_CUT_SHORT = {"integrin": "Integrin-b7", "cadherin": "Cadherin-11", "folate": "FR-b", "tcr": "TCRab"}
_OTHER_TCRS = {"TCRab", "TCRgd", "TCRVa7.2", "TCRVa24Ja18", "TCRVd2", "TCRVg9"}
_MOUSE_ALLELES = {"cd45.1": "CD45.1", "cd45.2": "CD45.2", "cd90.1": "CD90.1", "cd90.2": "CD90.2"}


def resolve_antibodies(
    names: Sequence[str],
    overrides: Mapping[str, str | None] | None = None,
    *,
    species: str = "human",
) -> pd.DataFrame:
    """Say what each row of an antibody panel measures.

    Parameters
    ----------
    names
        The panel as the input spells it. Names may repeat.
    overrides
        From a name in `names` to its protein, or to None to set it aside.
    species
        The species of the cells.

    Returns
    -------
    One row for each name, in order, with the columns `antibody`, `protein` (None when set aside)
    and `kind`: "protein", "isotype", "hashtag", "counter" or "excluded".
    """
    spelled = [str(name) for name in names]
    overrides = overrides or {}
    if unknown := [name for name in overrides if name not in spelled]:
        raise InputError(
            f"The panel has no antibody named {first_few(unknown)}. "
            f"Spell each as the data does: {first_few(spelled, 8)}."
        )
    kinds = {name: _kind(name) for name in spelled}
    proteins = {name: protein_name(name, species) for name in kinds if kinds[name] == "protein"}
    proteins |= _complete_from_panel(proteins)
    for name, protein in overrides.items():
        kinds[name] = "excluded" if protein is None else "protein"
        if protein is not None:
            proteins[name] = protein_name(protein, species)
    resolved = [proteins[name] if kinds[name] == "protein" else None for name in spelled]
    columns = {"antibody": spelled, "protein": resolved, "kind": [kinds[name] for name in spelled]}
    return pd.DataFrame(columns, dtype=object)


def protein_name(name: str, species: str = "human") -> str:
    """The canonical name of what an antibody measures: its CD name where it has one.

    An unknown antibody keeps a cleaned spelling. No result holds `_`, `|` or `/`.
    """
    bare = without_kit_marks(to_ascii(name))
    return _known_protein(bare, species) or storage_safe(bare) or "unnamed"


def own_genes(protein: str, species: str = "human") -> tuple[str, ...]:
    """The current symbols of the genes that encode a protein; empty if none is known."""
    protein = protein_name(protein, species)
    genes = _genes_by_protein().get(protein)
    if genes is None:
        row = gene_table().rows.get(fold(protein))
        genes = (row[0],) if row else ()
    return genes if species == "human" else tuple(gene.capitalize() for gene in genes)


def _kind(name: str) -> str:
    text = " ".join(words(to_ascii(name))).lower()
    if _HASHTAG.search(text):
        return "hashtag"
    if _ISOTYPE.search(text):
        return "isotype"
    bare = " ".join(words(without_kit_marks(to_ascii(name)))).lower()
    return "counter" if _COUNTER.fullmatch(bare) else "protein"


def _complete_from_panel(proteins: Mapping[str, str]) -> dict[str, str]:
    panel = set(proteins.values())
    cut_short = _CUT_SHORT | ({"tcr": "TCRVb13.1"} if panel >= _OTHER_TCRS else {})
    return {
        name: whole
        for name, protein in proteins.items()
        if (whole := cut_short.get(protein.lower())) and whole not in panel
    }


def _known_protein(name: str, species: str) -> str | None:
    """The protein that the longest run of leading words names. The rest is a clone or synonym."""
    known = _proteins_by_name() | (_MOUSE_ALLELES if species == "mouse" else {})
    for part in (name, *re.findall(r"\(([^()]+)\)", name)):
        parts = words(part)
        for length in range(min(len(parts), 8), 0, -1):
            if protein := known.get(comparable(parts[:length])):
                return protein
    return None


@cache
def _rows() -> list[list[str]]:
    text = (files("ctpnet.inputs") / "tables" / "proteins.tsv").read_text("utf-8")
    return [line.split("\t") for line in text.splitlines() if not line.startswith("#")][1:]


@cache
def _genes_by_protein() -> dict[str, tuple[str, ...]]:
    return {protein: tuple(genes.split()) for protein, genes, _ in _rows()}


@cache
def _proteins_by_name() -> dict[str, str]:
    names = {genes: protein for protein, genes, _ in reversed(_rows()) if len(genes.split()) == 1}
    names |= {name: protein for protein, _, others in _rows() for name in (protein, *others.split())}
    return {comparable(words(name)): protein for name, protein in names.items()}
