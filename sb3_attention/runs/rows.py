"""What a spreadsheet may have done to a monitor file's rows. A table maps each column's name to its numbers."""

import numpy as np

Table = dict[str, np.ndarray]


def summary_rows(table: Table) -> list[int]:
    """A row that holds the sum or the mean of all the others, in each of SB3's columns."""
    rows = np.column_stack([table[name] for name in "rlt"])
    if len(rows) < 4:
        return []
    total, longest = rows.sum(axis=0), int(table["l"].argmax())
    if np.allclose(2 * rows[longest], total, rtol=1e-4):
        return [longest]
    return [len(rows) - 1] * np.allclose(len(rows) * rows[-1], total, rtol=1e-6)


def restarts(times: np.ndarray) -> np.ndarray:
    """The rows at which the clock falls as it does when a monitor appends to an old file."""
    return np.flatnonzero(times[1:] < times[:-1] / 2) + 1


def is_rearranged(table: Table) -> bool:
    """Whether the clock runs back because rows were sorted or moved, and not because a monitor began again."""
    times = table["t"]
    drops, again = np.flatnonzero(np.diff(times) < 0), restarts(times)
    if not len(again):
        return bool(len(drops))
    # A few rows may be in the order of some column by chance.
    changes = (np.diff(column) for name, column in table.items() if name == "r" or len(column) >= 10)
    by_column = any(((change >= 0).all() or (change <= 0).all()) and change[drops].any() for change in changes)
    as_text = times.astype(str)
    by_text = len(times) >= 10 and (as_text[1:] >= as_text[:-1]).all()
    choppy = len(drops) > 1 and np.median(np.diff([-1, *drops, len(times) - 1])) <= 3
    # Each stretch of a monitor's own begins with one of the earliest episodes.
    begins_late = (times < times[[0, *again]].max()).sum() > max(3 * (len(again) + 1), len(times) / 10)
    return bool(by_column or by_text or choppy or begins_late)
