"""SB3's progress.csv. It holds the running means that TensorBoard gets, and no clock."""

import io
from pathlib import Path

import numpy as np
import pandas as pd

from sb3_attention.errors import InputError
from sb3_attention.runs.cells import SAVE_AS, columns_of, decimal_mark, numbers
from sb3_attention.runs.events import EVALUATION, MAX_BYTES, TRAINING, Point

_STEP, _EPISODES = "time/total_timesteps", "time/episodes"


def read_progress(path: Path) -> tuple[list[Point], list[Point]]:
    """
    The training curve and the evaluation curve.

    :raises InputError: If it is another library's file, holds several runs, or has a number that could mean two things.
    """
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES // 10**6} MB")
        table = _table(path.read_text(encoding="utf-8-sig"))
        return _curve(table, TRAINING), _curve(table, EVALUATION)
    except UnicodeDecodeError as error:
        raise InputError(f"Cannot read {path}: {error}. {SAVE_AS}") from error
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {error}") from error


def _table(text: str) -> pd.DataFrame:
    if "\n" not in text.strip():
        raise ValueError("it has no rows")
    lines = text.split("\n")
    # A title may stand above the column names.
    top = next((number for number, line in enumerate(lines) if _STEP in line.lower()), 0)
    separator, names = columns_of(lines[top], (_STEP,))
    if lines[-1].count(separator) < len(names) - 1:
        # It is still being written.
        lines.pop()
    rows = "\n".join(lines[top:])
    wanted = {index: name for index, name in enumerate(names) if name in (_STEP, _EPISODES, TRAINING, EVALUATION)}
    cells = pd.read_csv(
        io.StringIO(rows), sep=separator, usecols=list(wanted), dtype=str, skip_blank_lines=False, skipinitialspace=True
    ).set_axis(list(wanted.values()), axis="columns")
    table = cells.apply(numbers, decimal=decimal_mark(separator, rows)).reindex(columns=cells.columns).astype(float)
    unreadable = cells.notna() & table.isna()
    unreadable[_STEP] |= (table[_STEP] % 1 > 0) | (table[_STEP] < 0) | (table[_STEP] > 2**53)
    # A remark is no lost row.
    for row, column in np.argwhere(unreadable & table.notna().any(axis="columns").to_numpy()[:, None]):
        raise ValueError(f"line {row + top + 2} has {cells.iloc[row, column]!r}. Write numbers like 12000 and -1234.5")
    is_total = np.isclose(2 * table, table.sum(), rtol=1e-4).all(axis=1) & (len(table) > 3)
    return table[~is_total]


def _curve(table: pd.DataFrame, name: str) -> list[Point]:
    if name not in table:
        return []
    # Off-policy algorithms log by episodes, and several can end at one step.
    count = _EPISODES if name == TRAINING and _EPISODES in table else _STEP
    rows = table[np.isfinite(table[name] + table[_STEP])].drop_duplicates().sort_values([_STEP, count])
    if rows[count].duplicated().any():
        raise ValueError("its steps start again, so it holds several runs. Give each learn() a logger with its own folder")
    rows = rows.drop_duplicates(_STEP, keep="last")
    return [Point(int(step), value, 0.0, 0.0) for step, value in zip(rows[_STEP], rows[name], strict=True)]
