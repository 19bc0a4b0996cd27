"""The cells of a CSV file that a spreadsheet may have saved, or may open."""

import csv
import functools
import io
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

SAVE_AS = 'Save it as "CSV UTF-8"'
# A spreadsheet runs a cell that starts with one of the first six. The quote is there so that escaping can be undone.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def csv_line(cells: Iterable[object]) -> str:
    """One row, without its line end, in which text stays text in a spreadsheet."""
    line = io.StringIO()
    csv.writer(line).writerow(
        f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell for cell in cells
    )
    return line.getvalue().removesuffix("\r\n")


@functools.lru_cache
def columns_of(line: str, needed: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
    """
    The separator and the lower-case names in a line of column names.

    :raises ValueError: Unless it names each of the needed columns once.
    """
    try:
        separator = csv.Sniffer().sniff(line[:2000], ",;\t|").delimiter
    except csv.Error:
        separator = ","
    names = tuple(name.strip().strip('"').lower() for name in line.split(separator))
    if wrong := [name for name in needed if names.count(name) != 1]:
        raise ValueError(f"its line of column names, {line[:80]!r}, must have {', '.join(wrong)} once, between commas")
    return separator, names


def decimal_mark(separator: str, rows: str) -> str:
    """A spreadsheet that writes 1,5 puts something else than a comma between cells."""
    return "," if separator != "," and re.search(rf"(^|[{separator}])[ \"]*-?\d+,\d", rows, re.MULTILINE) else "."


def numbers(cells: pd.Series, decimal: str) -> np.ndarray:
    """A column as floats, with NaN for whatever is not plainly a number. 1.000 beside 1,5 is not."""
    if decimal == "," and not pd.api.types.is_numeric_dtype(cells):
        cells = cells.astype(str).str.translate(str.maketrans(",.", ".,"))
    try:
        return cells.to_numpy().astype(float)
    except ValueError:
        return cells.where(pd.to_numeric(cells, errors="coerce").notna()).to_numpy().astype(float)
