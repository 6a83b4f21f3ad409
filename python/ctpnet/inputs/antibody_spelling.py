"""Taking the marks of kits and tools off an antibody's name."""

import re
import unicodedata

_GREEK = {"alpha": "a", "beta": "b", "gamma": "g", "delta": "d", "epsilon": "e", "zeta": "z"}
_GREEK |= {"kappa": "k", "lambda": "l", "lamda": "l"}
_LETTERS = {
    ord(unicodedata.lookup(f"greek small letter {name}")): latin
    for name, latin in _GREEK.items()
    if name != "lambda"
} | {ord("\N{LATIN SMALL LETTER SHARP S}"): "b"}
_SPELLED_OUT = re.compile("|".join([*_GREEK, "ligand", "chain"]))
_SHORT = _GREEK | {"ligand": "l", "chain": ""}

_GAP = r"[\W_]"
_HOST = r"(?:human|mouse|rat|hu|ms|rt|hs|mm)"
_PREFIX = re.compile(
    rf"(?:(?:adt|prot|protein|ab|abseq|cite|citeseq|ctpnet|anti|totalseq(?:tm)?{_GAP}?[a-d]?\d*"
    rf"|(?-i:[A-D]?0\d{{3}})|(?:anti{_GAP}?)?{_HOST}+|recombinant){_GAP}+|anti(?=CD\d))+",
    re.IGNORECASE,
)
_SUFFIX = re.compile(
    rf"(?:{_GAP}?totalseq.*|{_GAP}(?:(?-i:AB|Ab)|adt|prot|protein|abseq|cite|citeseq|antibody|pabo"
    rf"|ts[a-d]|a[hm]s\d{{4}}|[a-d][01]\d{{3}}|(?-i:[ACGT]{{6,}})|recombinant)){_GAP}*$",
    re.IGNORECASE,
)


def to_ascii(name: str) -> str:
    """Greek letters as their Latin initials, and accents dropped."""
    name = unicodedata.normalize("NFKD", name).translate(_LETTERS)
    return "".join(
        letter if letter.isascii() else "" if unicodedata.combining(letter) else " "
        for letter in name
    ).strip()


def without_kit_marks(name: str) -> str:
    """`CD4` for `anti-human CD4_TotalSeqB`. Something is always left."""
    while True:
        prefix = _PREFIX.match(name)
        shorter = name[prefix.end() :] if prefix and prefix.end() < len(name) else name
        shorter = _SUFFIX.sub("", shorter) or shorter
        if shorter == name:
            return name
        name = shorter


def words(name: str) -> list[str]:
    return re.findall(r"[A-Za-z0-9]+", name)


def comparable(parts: list[str]) -> str:
    """Words run together, except between digits: `CD3.1` is a clone of CD3, and not CD31."""
    text = _SPELLED_OUT.sub(lambda found: _SHORT[found[0]], " ".join(parts).lower())
    return re.sub(r"(?<=\d) +(?=\d)", ".", text).replace(" ", "")


def storage_safe(name: str) -> str:
    """A spelling that Seurat, HDF5 and spreadsheets all leave alone."""
    return re.sub(r"[^A-Za-z0-9.+]+", "-", name).lstrip("-.+").rstrip("-.")
