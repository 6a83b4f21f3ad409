"""Which gene each column of a matrix holds."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from ctpnet.inputs.features import Features
from ctpnet.inputs.genes_spelling import (
    ENSEMBL_ID,
    as_lines,
    clean_namings,
    fold,
    split_lines,
    symbol_of_date,
)
from ctpnet.inputs.genes_table import gene_table


@dataclass(frozen=True)
class Gene:
    """A gene by its current symbol, its Ensembl id if known, and its former symbols."""

    symbol: str
    ensembl: str = ""
    former: tuple[str, ...] = ()


def identify_genes(features: Features, species: str) -> list[Gene | None]:
    """Give each column an identity, so that sets from different references pool by symbol.

    Parameters
    ----------
    features
        The columns' names.
    species
        As `detect_species` gives it. Only human names are looked up in the gene table.

    Returns
    -------
    A gene for each column. A name that the table lacks keeps its cleaned spelling and its id.
    Columns of another genome, spike-ins and blanks are None.
    """
    namings = clean_namings(features, species)
    table = gene_table() if species == "human" else None
    rows = table.rows if table else {}
    keys = _find_keys(namings, table.current if table else {}, table.former if table else {})
    spellings = list(zip(*map(split_lines, namings), strict=True))
    shown = [next(filter(None, reversed(names)), "") for names in spellings]
    folded = split_lines(fold(as_lines(shown)))
    present = set(folded)

    columns = defaultdict(list)
    for column, (key, name) in enumerate(zip(keys, folded, strict=True)):
        if name:
            base = _without_copy_number(name)
            columns[key or (base if base and base in present else name)].append(column)

    genes: list[Gene | None] = [None] * len(features)
    for key, members in columns.items():
        spelled = min((shown[column] for column in members), key=lambda name: (len(name), name))
        symbol, ensembl, former = rows.get(key, (spelled, "", ""))
        names = (name.upper() for column in members for name in spellings[column])
        ensembl = ensembl or min(filter(ENSEMBL_ID.fullmatch, names), default="")
        gene = Gene(symbol, ensembl, tuple(former.split()))
        for column in members:
            genes[column] = gene
    return genes


class GeneMatcher:
    """Finds a model's genes among an input's columns.

    Parameters
    ----------
    genes
        The model's genes.
    species
        The model's species. For human, the gene table adds other names of the same genes.
    """

    def __init__(self, genes: Sequence[Gene], species: str) -> None:
        self._species = species
        table = gene_table() if species == "human" else None
        self._current = dict(table.current) if table else {}
        known_former = table.former if table else {}
        symbols = split_lines(fold(as_lines([gene.symbol for gene in genes])))
        taken = set(symbols)

        self._index: dict[str, int] = {}
        own_former: dict[str, str] = {}
        for index, (gene, symbol) in enumerate(zip(genes, symbols, strict=True)):
            key = self._current.get(gene.ensembl) or known_former.get(symbol)
            if key is None or key in taken or symbol in self._current:
                key = self._current[symbol] = symbol
            else:  # The model is older than the gene's present name.
                own_former[symbol] = key
                taken.add(key)
            self._index.setdefault(key, index)
            if gene.ensembl:
                self._current.setdefault(gene.ensembl, key)
            for name in fold(" ".join(gene.former)).split():
                # A name that two genes claim leads nowhere.
                own_former[name] = key if own_former.get(name, key) == key else ""
        self._current.pop("", None)
        self._former = known_former | own_former

    def match(self, features: Features) -> np.ndarray:
        """For each column, the index of its gene, or -1.

        True duplicates share an index. The result does not depend on the order of the columns.
        """
        keys = _find_keys(clean_namings(features, self._species), self._current, self._former)
        index: Mapping[str | None, int] = self._index  # type: ignore[assignment]
        return np.fromiter(map(index.get, keys, repeat(-1)), np.int32, len(keys))


def share_of_known_genes(names: Sequence[str]) -> float:
    """The share of names that are human or mouse-style symbols, or Ensembl ids."""
    namings = clean_namings(Features(names), "unknown")
    table = gene_table()
    keys = _find_keys(namings, table.current, table.former)
    known = sum(
        bool(key or ENSEMBL_ID.fullmatch(name))
        for key, name in zip(keys, split_lines(namings[0]), strict=True)
    )
    return known / max(len(names), 1)


def _find_keys(
    namings: Sequence[str], current: Mapping[str, str], former: Mapping[str, str]
) -> list[str | None]:
    """Each column's gene as a folded symbol: by id, else current symbol, else former symbol."""
    folded = [split_lines(fold(text)) for text in namings]
    keys = list(map(current.get, folded[0]))
    left = [column for column, key in enumerate(keys) if key is None]
    for names in folded[1:]:
        for column in left:
            keys[column] = current.get(names[column])
        left = [column for column in left if keys[column] is None]

    names = folded[-1]
    aliases = {}
    for column in left:
        name = names[column]
        if name in former:
            aliases[column] = former[name]
        elif (base := _without_copy_number(name)) in current:
            keys[column] = current[base]
        elif base in former and base in names:
            aliases[column] = former[base]
        elif symbol := symbol_of_date(name):
            aliases[column] = current.get(symbol) or former.get(symbol, "")

    held = set(keys) if aliases else set()
    for column, key in aliases.items():
        if key and key not in held:
            keys[column] = key
    return keys


def _without_copy_number(name: str) -> str:
    """`TBCE` for the folded `TBCE-1`, and blank for a name with no such ending."""
    base, _, number = name.rpartition("-")
    return base if number.isdigit() else ""
