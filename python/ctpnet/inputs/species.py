"""The species of a matrix, from its gene names."""

import re

from ctpnet.inputs.features import Features
from ctpnet.inputs.genes_spelling import (
    HUMAN_PREFIX,
    MOUSE_PREFIX,
    as_lines,
    fold,
    split_lines,
    without_prefixes,
)
from ctpnet.inputs.genes_table import gene_table

_ID_SPECIES = re.compile(r"ENS([A-Z]{0,4})G\d{11}")
# Families whose folded names exist in one species only.
_MOUSE_ONLY = re.compile(
    r"\n(?:GM\d{3,5}|\w+RIK\d?|H2-[A-Z]\w*|TRP53\w*|ZFP\d{3}[A-Z]?|OLFR\d+|VMN[12]R\d+|\w+-PS\d*"
    r"|LYZ[12]|LY6[AC]\d?|CD8B1|CD24A|CD209[A-G]|MS4A4[BCD]|KLRA\d+|KLRB1[A-F]|IFI2\d\d[A-Z]?"
    r"|IFI27L2[AB]|HB[AB]-[AB]\w|CAR\d+|SIGLEC[EFGH]|FCGR[134]|FTL1|CCL[69]|WFDC17|CHIL\d)(?=\n)"
)
_HUMAN_ONLY = re.compile(
    r"\n(?:HLA-\w+|ZNF\d+\w*|C(?:\d+|X)ORF\d+|LINC\d{5}|RP\d+-\d+[A-Z]\d+-\d+|KIAA\d{4}|TP53\w*"
    r"|\w+-AS\d|GNLY|GZMH|LYZ|FTL|IL32|CXCL8|S100A12|FCGR3A|FCN1|CD1[ABCE]|MT2A|CD8B)(?=\n)"
)
_OTHER_ONLY = re.compile(
    r"\n(?:(?:SI|ZGC|WU|IM):.+|RT1-\w+|AABR\d{8}-\d|RGD\d{7}|MAMU-\w+|MAFA-\w+|SLA-\w+|BOLA-\w+"
    r"|DLA-\w+|PATR-\w+|C\d+H(?:\d+|X)ORF\d+|CG\d{4,5}|FBGN\d{7}|WBGENE\d{8}|AT[1-5]G\d{5})(?=\n)"
)
_SAMPLE = 2000


def detect_species(features: Features) -> str:
    """Decide the species from gene names, before their letter case is folded.

    Returns
    -------
    "human", "mouse", "other" or "unknown". A mixture of human and mouse genomes is human.
    """
    given = [names for names in (features.names, features.alternates) if names is not None]
    namings = [as_lines(names) for names in given]
    if any(HUMAN_PREFIX.search(text) for text in namings):
        return "human"
    verdicts = [judge(text, len(features)) for judge in (_by_ids, _by_symbols) for text in namings]
    return next((species for species in verdicts if species != "unknown"), "unknown")


def _by_ids(text: str, size: int) -> str:
    codes = _ID_SPECIES.findall(text.upper())
    if len(codes) <= size / 4:
        return "unknown"
    if codes.count("") >= len(codes) / 5:
        return "human"
    return "mouse" if codes.count("MUS") > len(codes) / 2 else "other"


def _by_symbols(text: str, size: int) -> str:
    prefixed = len(MOUSE_PREFIX.findall(text))
    if prefixed and prefixed == size:
        return "mouse"
    text = re.sub(MOUSE_PREFIX.pattern + ".*", "", text) if prefixed else without_prefixes(text)
    folded = fold(text)
    current = gene_table().current
    names = split_lines(text)
    known = [name for name, key in zip(names, split_lines(folded), strict=True) if key in current]
    human, mouse, other = (
        len(family.findall(folded)) for family in (_HUMAN_ONLY, _MOUSE_ONLY, _OTHER_ONLY)
    )
    if other > max(mouse / 2, human / 20, 1):
        return "other"
    if len(known) <= len(names) / 20:
        return "mouse" if mouse > len(names) / 20 else "unknown"
    upper = sum(map(str.isupper, known))
    lower = sum(map(str.islower, known))
    if upper + lower < len(known) / 4:
        return "mouse"
    return "mouse" if mouse > 2 * human + 1 else "human"
