"""Progress as plain lines, for a log or a notebook."""

import sys
import time
from collections.abc import Callable
from datetime import timedelta

#: Seconds until the first line, and the most between two. Quick work prints nothing.
FIRST_WAIT, LONGEST_WAIT = 5.0, 60.0
COUNT = "{:,} of {:,}"


def progress_lines(description: str, count: str = COUNT) -> Callable[[int, int], None]:
    """A function of the work done and the total, which now and then prints them to standard error as ``count``."""
    start, due = time.monotonic(), FIRST_WAIT

    def show(done: int, total: int) -> None:
        nonlocal due
        if (spent := time.monotonic() - start) >= due:
            due = spent + min(spent, LONGEST_WAIT)
            print(f"{description}: {count.format(done, total)}, after {timedelta(seconds=int(spent))}", file=sys.stderr)

    return show
