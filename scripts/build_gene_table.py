"""Write the bundled table of human genes from Bioconductor's org.Hs.eg.db 3.16.0.

    python scripts/build_gene_table.py PATH/TO/org.Hs.eg.sqlite

Debian's r-bioc-org.hs.eg.db holds that file. The same file always gives the same bytes.
"""

import argparse
import re
import sqlite3
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from ctpnet.inputs.genes_spelling import fold

TABLE = Path(__file__).parents[1] / "python/ctpnet/inputs/tables/genes.tsv"
CORRECTIONS = Path(__file__).with_name("gene_corrections.tsv")
HEADER = """\
# Human genes. Written by scripts/build_gene_table.py; do not edit.
# From NCBI Gene of 2022-09-12 (public domain) and Ensembl, through Bioconductor's org.Hs.eg.db
# 3.16.0 (Marc Carlson, Artistic-2.0), with the changes in scripts/gene_corrections.tsv.
symbol\tensembl\tother_ids\tformer
"""
GENES = """
    SELECT _id, symbol, gene_type, gene_name,
           _id IN (SELECT _id FROM chromosomes WHERE chromosome = 'MT')
    FROM gene_info JOIN genetype USING (_id) WHERE gene_type != 'biological-region' ORDER BY _id
"""
PLAIN_NAME = re.compile(r"[A-Za-z][A-Za-z0-9._-]+")


def mitochondrial_symbol(symbol: str) -> str:
    """HGNC's spelling, which the references use: NCBI has COX1 for MT-CO1."""
    return "MT-" + symbol.replace("COX", "CO").replace("CYTB", "CYB").replace("TRN", "T")


def read_genes(database: sqlite3.Connection) -> tuple[dict[int, str], dict[str, int]]:
    """Symbols by the database's key, and a rank that settles which gene owns a shared id."""
    symbols, rank = {}, {}
    for key, symbol, kind, description, mitochondrial in database.execute(GENES):
        if re.fullmatch(r"LOC\d+", symbol) or not PLAIN_NAME.fullmatch(symbol):
            continue
        symbols[key] = mitochondrial_symbol(symbol) if mitochondrial else symbol
        rank[symbols[key]] = 3 if "readthrough" in description else int(kind != "protein-coding")
    return symbols, rank


def read_owners(
    database: sqlite3.Connection, query: str, symbols: dict[int, str]
) -> dict[str, set[str]]:
    owners = defaultdict(set)
    for key, name in database.execute(query):
        if key in symbols:
            owners[name].add(symbols[key])
    return owners


def build(database: sqlite3.Connection) -> str:
    symbols, rank = read_genes(database)
    by_ncbi = read_owners(database, "SELECT * FROM ncbi2ensembl", symbols)
    by_ensembl = read_owners(database, "SELECT * FROM ensembl2ncbi", symbols)
    aliases = read_owners(database, "SELECT * FROM alias", symbols)

    id_owner = {}
    for ensembl in by_ncbi.keys() | by_ensembl.keys():
        claims = by_ncbi.get(ensembl) or by_ensembl[ensembl]
        best = [symbol for symbol in claims if rank[symbol] == min(map(rank.__getitem__, claims))]
        if len(best) == 1:
            id_owner[ensembl] = best[0]

    claims_on = defaultdict(set)
    for alias, owners in aliases.items():
        claims_on[fold(alias)] |= owners
    current = set(map(fold, rank))
    alias_owner = {
        fold(alias): (alias, *claims_on[fold(alias)])
        for alias in sorted(aliases, reverse=True)
        if len(claims_on[fold(alias)]) == 1
        and fold(alias) not in current
        and PLAIN_NAME.fullmatch(alias)
    }

    preferred = set()
    for line in CORRECTIONS.read_text("utf-8").splitlines():
        if line and not line.startswith("#"):
            symbol, names = line.split("\t")
            for name in names.split():
                if name.startswith("ENSG"):
                    id_owner[name] = symbol
                    preferred.add(name)
                else:
                    alias_owner[fold(name)] = (name, symbol)

    ids, former = defaultdict(list), defaultdict(list)
    # NCBI's own choice lies on the primary assembly; the others are mostly alternate haplotypes.
    for ensembl in sorted(id_owner, key=lambda e: (e not in preferred, e not in by_ncbi, e)):
        ids[id_owner[ensembl]].append(ensembl)
    for alias, symbol in sorted(alias_owner.values()):
        former[symbol].append(alias)
    rows = (
        (symbol, "".join(ids[symbol][:1]), " ".join(ids[symbol][1:]), " ".join(former[symbol]))
        for symbol in sorted(rank)
        if fold(symbol) not in alias_owner and (ids[symbol] or rank[symbol] == 0)
    )
    return HEADER + "".join("\t".join(row) + "\n" for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sqlite", type=Path, help="org.Hs.eg.sqlite")
    parser.add_argument("-o", "--output", type=Path, default=TABLE)
    arguments = parser.parse_args()
    address = f"{arguments.sqlite.resolve().as_uri()}?mode=ro"
    with closing(sqlite3.connect(address, uri=True)) as database:
        arguments.output.write_bytes(build(database).encode())


if __name__ == "__main__":
    main()
