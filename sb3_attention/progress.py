"""Progress as plain lines, for a log or a notebook."""

import sys
import time
from collections.abc import Callable
from datetime import timedelta

#: Seconds until the first line, and the most between two. Quick work prints nothing.
FIRST_WAIT, LONGEST_WAIT = 5.0, 60.0
COUNT = "{:,} of {:,}"


def progress_lines(description: str, count: str = COUNT) -> Callable[..., None]:
    """A function of the work done, the total and perhaps a remark, which now and then prints them to standard error."""
    start, due = time.monotonic(), FIRST_WAIT

    def show(done: int, total: int, remark: str = "") -> None:
        nonlocal due
        if (spent := time.monotonic() - start) >= due:
            due = spent + min(spent, LONGEST_WAIT)
            line = f"{description}: {count.format(done, total)}, after {timedelta(seconds=int(spent))}"
            print(f"{line}, {remark}" if remark else line, file=sys.stderr)

    return show
