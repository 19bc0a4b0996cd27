"""CSV files that a spreadsheet may have saved, or may open."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

MAX_STEP = 10**13
# A spreadsheet runs a cell that starts with one of the first six. The quote is there so that escaping can be undone.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
# As Python writes them, and as spreadsheets in several languages save them.
_BOOLEANS = dict.fromkeys(["true", "yes", "wahr", "vrai", "verdadero", "verdadeiro", "vero", "waar"], "1")
_BOOLEANS |= dict.fromkeys(["false", "no", "falsch", "faux", "falso", "onwaar"], "0")
_READ_OPTIONS = {"header": 0, "index_col": False, "skip_blank_lines": False, "skipinitialspace": True, "low_memory": False}


def csv_line(cells: Iterable[object]) -> str:
    """One row, without its line end, in which text stays text in a spreadsheet."""
    line = io.StringIO()
    csv.writer(line).writerow(
        f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell for cell in cells
    )
    return line.getvalue().removesuffix("\r\n")


def find_header(lines: Sequence[str], columns: Sequence[str]) -> tuple[int, dict[str, Any]]:
    """
    The index of the line that names these columns, and the options with which ``pandas.read_csv`` reads on from it.

    The names become lower case. Blank lines stay, so that a row's index tells its line.
    """
    for index, line in enumerate(lines):
        for separator in ",;\t|":
            names = [name.strip(' "').lower() for name in line.split(separator)]
            if all(names.count(column) == 1 for column in columns):
                names = [name if names.count(name) == 1 else str(place) for place, name in enumerate(names)]
                # A spreadsheet that writes 1,5 puts something else than a comma between cells.
                has_commas = separator != "," and re.search(rf'(?m)(^|[{separator}])[ "]*-?\d+,\d', "\n".join(lines))
                decimal = "," if has_commas else "."
                return index, {"sep": separator, "decimal": decimal, "names": names, "usecols": names, **_READ_OPTIONS}
    raise ValueError(f"no line names the columns {', '.join(columns)}, once each, between commas, semicolons or tabs")


def to_numbers(cells: pd.Series, decimal: str) -> np.ndarray:
    """A column as floats, with NaN for whatever is not plainly a number. 1.000 beside 1,5 is not."""
    if decimal == "," and not pd.api.types.is_numeric_dtype(cells):
        cells = cells.astype(str).str.translate(str.maketrans(",.", ".,"))
    try:
        return cells.to_numpy().astype(float)
    except ValueError:
        return cells.where(pd.to_numeric(cells, errors="coerce").notna()).to_numpy().astype(float)


def to_values(cells: pd.Series, decimal: str) -> np.ndarray:
    """The same for a column of the user's, where True is 1, and an array or a tensor of one element is that element."""
    if not pd.api.types.is_numeric_dtype(cells):
        bare = cells.astype(str).str.lower().str.replace(r"^(tensor|array)?[(\[\s]+|[)\]\s]+$", "", regex=True)
        cells = bare.map(_BOOLEANS).where(bare.isin(_BOOLEANS), bare)
    return to_numbers(cells, decimal)


def is_count(numbers: np.ndarray) -> np.ndarray:
    """Whether each could be a number of steps. 2.048, with its thousands set apart, cannot."""
    return (numbers >= 0) & (numbers < MAX_STEP) & (numbers == np.floor(numbers))


def is_summary(rows: np.ndarray) -> np.ndarray:
    """Whether each row holds the sum of the others in every column, or is the last and holds their mean."""
    total = np.nansum(rows, axis=0)
    found = np.isclose(2 * rows, total, rtol=1e-4).all(axis=1)
    found[-1:] |= np.isclose(len(rows) * rows[-1:], total, rtol=1e-6).all(axis=1)
    # Among fewer rows, that can be chance.
    return found & (len(rows) > 3)
