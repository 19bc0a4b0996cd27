"""`policy_kwargs` mean the same as a mapping and as Python source."""

import warnings

import pytest
from torch import nn

from sb3_attention.report import read_runs
from sb3_attention.runs.policy_kwargs import as_mapping, comparable
from sb3_attention.study.settings import as_data, refuse_changes
from sb3_attention.zoo.expressions import add_kwargs
from tests.report.logs import write_run


@pytest.mark.parametrize(
    "source",
    [
        "dict()",
        " dict(net_arch=dict(pi=[64], vf=[]), log_std_init=-2, ortho_init=False, tokens=None) ",
        "{'a': 1e-3, **dict(a=2, b='x')}",
        add_kwargs("dict(optimizer_kwargs=dict(eps=0.1), width=8)", {"optimizer_kwargs": {"weight_decay": 0.5}}),
    ],
)
def test_source_reads_as_python_would_read_it(source):
    assert as_mapping(source) == eval(source)


def test_nothing_is_run(tmp_path):
    call = f"open({str(tmp_path / 'a')!r}, 'w')"
    assert as_mapping(f"dict(activation_fn=nn.ReLU, x={call})") == {"activation_fn": "nn.ReLU", "x": call}
    assert not list(tmp_path.iterdir())


def test_what_cannot_be_read_still_tells_runs_apart():
    sources = ["mine.SMALL", "mine.LARGE", "dict(**mine.SMALL, a=1)", "dict(**mine.LARGE, a=1)", "dict(a=", "(" * 500, None]
    assert len({str(as_mapping(source)) for source in sources}) == len(sources)


@pytest.mark.parametrize(
    "kwargs, left",
    [
        ("dict(cuda_graphs=True, net_arch=[8])", {"net_arch": [8]}),
        ("{'a': 1, 'cuda_graphs': False, 'b': 2}", {"a": 1, "b": 2}),
        ({"cuda_graphs": True}, None),
    ],
)
def test_graphs_are_no_setting_of_a_run(kwargs, left):
    assert comparable({"policy_kwargs": kwargs}).get("policy_kwargs") == left


def test_seeds_whose_arguments_are_spelled_otherwise_are_one_method(tmp_path):
    spellings = [
        "dict(net_arch=[8], ortho_init=False)",
        "dict(ortho_init=False,net_arch=[8])",
        dict(net_arch=[8], ortho_init=False),
    ]
    for seed, kwargs in enumerate(spellings):
        write_run(tmp_path, range(seed, 100 + seed), "asf", seed=seed, policy_kwargs=kwargs)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert list(read_runs(tmp_path).label) == ["asf"] * 3


@pytest.mark.parametrize(
    "policy, kwargs, differs",
    [
        ("asf", "dict(net_arch=[8], diversity_coef=0.1)", False),
        ("san", {"net_arch": [8], "features_extractor_kwargs": {"zero_init": True}}, False),
        ("asf", "dict(net_arch=[16], diversity_coef=0.1)", True),
    ],
)
def test_attentions_options_are_part_of_the_policy(policy, kwargs, differs, tmp_path):
    write_run(tmp_path, range(100), "baseline", policy_kwargs="dict(net_arch=[8])")
    write_run(tmp_path, range(1, 101), policy, policy_kwargs=kwargs)
    with warnings.catch_warnings(record=True) as notes:
        warnings.simplefilter("always")
        read_runs(tmp_path)
    assert any("more than the policy" in str(note.message) for note in notes) == differs


def test_a_study_goes_on_from_a_record_that_holds_source(tmp_path):
    recorded = {"policy_kwargs": "dict(activation_fn=nn.ELU, net_arch=[8])"}
    refuse_changes(tmp_path, recorded, {"policy_kwargs": {"net_arch": [8], "activation_fn": "nn.ELU"}})
    with pytest.raises(ValueError, match="other settings"):
        refuse_changes(tmp_path, recorded, {"policy_kwargs": {"net_arch": [8], "activation_fn": "nn.ReLU"}})


@pytest.mark.filterwarnings("ignore::sb3_attention.report.ReportWarning")
def test_a_class_or_a_number_is_the_same_however_it_is_spelled(tmp_path):
    spellings = [
        "dict(activation_fn=nn.ReLU, log_std_init=-2.0)",
        "dict(activation_fn=th.nn.ReLU, log_std_init=-2)",
        # As the zoo records the class itself.
        dict(activation_fn=nn.ReLU, log_std_init=-2),
        "dict(activation_fn=mine.ReLU, log_std_init=-2)",
    ]
    for seed, kwargs in enumerate(spellings):
        write_run(tmp_path, range(seed, 100 + seed), "asf", seed=seed, policy_kwargs=kwargs)
    assert sorted(read_runs(tmp_path).groupby("label").seed.agg(list)) == [[0, 1, 2], [3]]
    refuse_changes(tmp_path, {"policy_kwargs": spellings[0]}, as_data({"policy_kwargs": spellings[2]}))


def test_source_may_end_in_a_comment():
    assert eval(add_kwargs("dict(a=dict(b=1))  # small", "dict(a=dict(c=2))  # mine")) == {"a": {"b": 1, "c": 2}}
