"""The bundled table of human genes, which `scripts/build_gene_table.py` writes."""

from functools import cache, cached_property
from importlib.resources import files

from ctpnet.inputs.genes_spelling import fold


class GeneTable:
    """Columns of the table, and look-ups from a folded name to the gene's folded symbol."""

    def __init__(self, text: str) -> None:
        self._body = text.partition("\nsymbol\tensembl\tother_ids\tformer\n")[2].rstrip("\n")
        cells = _cells(fold(self._body))
        self._keys, self._former = cells[0::4], cells[3::4]
        self.current = dict(zip(self._keys, self._keys, strict=True))
        self.current.update(zip(cells[1::4], self._keys, strict=True))
        self.current.pop("", None)
        for key, other_ids in zip(self._keys, cells[2::4], strict=True):
            if other_ids:
                self.current.update(dict.fromkeys(other_ids.split(), key))

    @cached_property
    def former(self) -> dict[str, str]:
        """Former symbols and aliases. None is a current symbol, and none names two genes."""
        pairs = zip(self._keys, self._former, strict=True)
        return {name: key for key, names in pairs if names for name in names.split()}

    @cached_property
    def rows(self) -> dict[str, tuple[str, str, str]]:
        """Symbol, id and space-separated former symbols, in their proper spelling."""
        cells = _cells(self._body)
        rows = zip(cells[0::4], cells[1::4], cells[3::4], strict=True)
        return dict(zip(self._keys, rows, strict=True))


def _cells(body: str) -> list[str]:
    return body.replace("\n", "\t").split("\t")


@cache
def gene_table() -> GeneTable:
    return GeneTable((files("ctpnet.inputs") / "tables" / "genes.tsv").read_text("utf-8"))
