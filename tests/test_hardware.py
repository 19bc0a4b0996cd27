import platform

import pytest

from tests.commands import python

# Arrays of a gradient step's size, all freed together. It prints the page faults of the last step.
STEPS = """
import resource, sys
from sb3_attention import keep_freed_memory
if sys.argv[1] == "keep":
    keep_freed_memory()
for _ in range(3):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    len([b"x" * size for size in [20_000_000] * 6])
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.slow
@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="It tunes glibc.")
def test_freed_memory_is_used_again_without_page_faults():
    returned, kept = (int(python("-c", STEPS, word).stdout) for word in ("return", "keep"))
    assert kept < returned / 10
