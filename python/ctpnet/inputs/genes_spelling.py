"""Undoing what tools do to gene names, as far as that takes no knowledge of the genes.

This runs on every call, so a whole naming is handled as one text with a name on each line.
"""

import re
from collections.abc import Sequence

import numpy as np

from ctpnet.inputs.features import Features

ENSEMBL_ID = re.compile(r"ENS[A-Z]{0,4}G\d{11}", re.IGNORECASE)

_GENOME_END = r"(?:[-_.](?:20\d\d[-_.]A|\d\.\d\.\d|p\d+|premrna))*[-_.]+"
HUMAN_PREFIX = re.compile(rf"\n(?i:(?:hg19|hg38|grch3[78]|human){_GENOME_END})")
MOUSE_PREFIX = re.compile(rf"\n(?i:(?:mm9|mm10|mm39|grcm3[89]|mouse){_GENOME_END})")
_NOT_HUMAN = re.compile(rf"(?:{MOUSE_PREFIX.pattern}|\nENS[A-Z]{{3}}G\d{{11}}).*")
_NOT_MOUSE = re.compile(rf"(?:{HUMAN_PREFIX.pattern}|\nENSG\d{{11}}).*")
_SPIKE_IN = re.compile(r"\n(?i:g?ERCC[-_.]\d{5}|SIRV\d+)(?=\n)")
_VERSION = re.compile(r"\.(?<=[Gg]\d{11}\.)\d+(?:_\d+|_PAR_Y)?")
_JOINED_ID = re.compile(r"ENS(?:(?<!\nENS)[A-Z]{0,4}G\d{11}|[A-Z]{0,4}G\d{11}[^\n])")
_PADDING = " \t\r\"'\ufeff\xa0"

_MONTHS = {"MAR": 3, "MARCH": 3, "SEP": 9, "SEPT": 9, "DEC": 12}
_DATE_STEMS = {3: "MARCH", 9: "SEPT", 12: "DEC"}
_DATE = re.compile(
    r"X?(?P<day>\d\d?)[-/ ](?P<month>[A-Z]{3,5})(?:[-/ ]\d\d(?:\d\d)?)?"
    r"|(?P<month_first>[A-Z]{3,5})[-/ ](?P<number>\d\d?)"
    r"|X?(?P<a>\d{1,4})[-/](?P<b>\d\d?)[-/](?P<c>\d{1,4})(?:[- T]00[-:]00[-:]00)?"
)


def fold(text: str) -> str:
    """The form in which names are compared. R writes `-` as `.`, and Seurat `_` as `-`."""
    return text.upper().replace(".", "-").replace("_", "-")


def as_lines(names: Sequence[str]) -> str:
    """The names without padding, each between two line breaks. A missing name is blank."""
    listed = np.asarray(names, dtype=object).tolist()
    try:
        text = "\n".join(["", *listed, ""])
    except TypeError:
        return as_lines([str(name) if isinstance(name, str | int) else "" for name in listed])
    if text.count("\n") > len(listed) + 1 or any(mark in text for mark in _PADDING):
        text = "\n".join(["", *(name.replace("\n", " ").strip(_PADDING) for name in listed), ""])
    return text


def split_lines(text: str) -> list[str]:
    return text.split("\n")[1:-1]


def without_prefixes(text: str) -> str:
    return MOUSE_PREFIX.sub("\n", HUMAN_PREFIX.sub("\n", text))


def clean(names: Sequence[str], species: str) -> str:
    """Lines without genome prefixes and id versions; other genomes and spike-ins are blank."""
    text = as_lines(names)
    if species in ("human", "mouse"):
        text = (_NOT_HUMAN if species == "human" else _NOT_MOUSE).sub("\n", text)
    return _VERSION.sub("", _SPIKE_IN.sub("\n", without_prefixes(text)))


def clean_namings(features: Features, species: str) -> list[str]:
    """The input's namings as cleaned lines: ids first, and the one to show to people last."""
    given = [names for names in (features.alternates, features.names) if names is not None]
    namings = [part for names in given for part in _part_joined_ids(clean(names, species))]
    return sorted(namings, key=lambda text: -text.count("\nENS"))


def _part_joined_ids(text: str) -> list[str]:
    """Two namings from one that has names such as `TBCE_ENSG00000284770`."""
    if not _JOINED_ID.search(text):
        return [text]
    ids, symbols = [], []
    for name in split_lines(text):
        found = ENSEMBL_ID.search(name)
        rest = (name[: found.start()] or name[found.end() :]) if found else name
        ids.append(found[0] if found else "")
        symbols.append(name if not found else rest.strip("_-.|:() ") or found[0])
    return [as_lines(ids), as_lines(symbols)]


def symbol_of_date(name: str) -> str | None:
    """The symbol that a spreadsheet turned into this folded date, if only one could have."""
    date = _DATE.fullmatch(name)
    if not date:
        return None
    if not date["a"]:
        month = _MONTHS.get(date["month"] or date["month_first"], 0)
        readings = {(month, int(date["day"] or date["number"]))}
    elif len(date["a"]) == 4:
        year, month, day = int(date["a"]), int(date["b"]), int(date["c"])
        # Some locales read SEPT2 as the first of September 2002.
        readings = {(month, day), (month, year - 2000 if day == 1 else day)}
    else:
        readings = {(int(date["a"]), int(date["b"])), (int(date["b"]), int(date["a"]))}
    symbols = {symbol for reading in readings for symbol in _symbols_read_as(*reading)}
    return symbols.pop() if len(symbols) == 1 else None


def _symbols_read_as(month: int, number: int) -> list[str]:
    if (month, number) == (9, 15):
        return ["SEP15"]
    if month == 3 and number in (1, 2):
        return [f"MARCH{number}", f"MARC{number}"]
    last = {3: 11, 9: 14, 12: 1}.get(month, 0)
    return [f"{_DATE_STEMS[month]}{number}"] if 1 <= number <= last else []
