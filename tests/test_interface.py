"""A program written against a release keeps working. Never regenerate a snapshot: add one for the next release."""

import json
from pathlib import Path

import pytest

from tests import interface

# Defaults that were changed on purpose. Each has an upgrade step in CHANGELOG.md.
CHANGED_DEFAULTS = {
    ("signatures", "sb3_attention.explain.saliency"): ("method='grad-cam'", "method='hires-cam'"),
    ("flags", "check --episodes"): ("default=10", "default=None"),
    ("flags", "check --max-steps"): ("default=5000", "default=None"),
}


def as_promised(release):
    for (part, name), (old, new) in CHANGED_DEFAULTS.items():
        release[part][name] = [new if word == old else word for word in release[part][name]]
    return release


RELEASES = [as_promised(json.loads(path.read_text())) for path in sorted(Path(__file__).parent.glob("released/*.json"))]


def lost(part, now):
    assert RELEASES
    released = [(key, values) for release in RELEASES for key, values in release[part].items()]
    return {key: gone for key, values in released if (gone := [value for value in values if value not in now.get(key, [])])}


def still_takes(old, new):
    """Whether every call that fits the old arguments means the same with the new."""
    positional = old[: old.index("*")] if "*" in old else old
    names = [word.partition("=")[0] for word in new]
    old_names = [word.partition("=")[0] for word in old]
    return (
        names[: len(positional)] == old_names[: len(positional)]
        and all(word in (new if "=" in word else names) for word in old if word != "*")
        and all("=" in word or word == "*" or word in old for word in new)
    )


@pytest.mark.parametrize(
    "new, fits",
    [
        ("a b=1 * c=2", True),
        ("a=0 b=1 c=2 d=3", True),
        ("a b=2 * c=2", False),
        ("a d=3 b=1 * c=2", False),
        ("a * b=1 c=2", False),
        ("a b=1 * c=2 d", False),
        ("a b * c=2", False),
        ("a b=1", False),
    ],
)
def test_what_counts_as_a_break(new, fits):
    assert still_takes(["a", "b=1", "*", "c=2"], new.split()) == fits


def test_names_and_arguments():
    now = interface.signatures()
    released = [pair for release in RELEASES for pair in release["signatures"].items()]
    assert [name for name, old in released if name not in now or not still_takes(old, now[name])] == []


def test_policy_options_and_their_defaults():
    assert lost("policies", interface.policy_options()) == {}


def test_flags():
    assert lost("flags", interface.flags()) == {}


def test_keys_and_columns(tmp_path):
    now = interface.outputs(tmp_path)
    assert lost("outputs", now) == {}
    # Programs count columns too.
    for release, name in ((release, name) for release in RELEASES for name in ("runs.csv", "episodes.csv.gz")):
        assert now[name][: len(release["outputs"][name])] == release["outputs"][name]


@pytest.mark.slow
def test_bench_keys():
    assert lost("bench", interface.bench_keys()) == {}
