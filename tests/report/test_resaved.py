"""Logs and archives after a spreadsheet or a mistake has been at them."""

import csv
import gzip
import io
import json
import shutil
import zipfile
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv

from sb3_attention.errors import InputError
from sb3_attention.runs.archive import read_archive
from sb3_attention.runs.reading import read_run
from tests.commands import ROOT, refusal
from tests.report.logs import column, report, write_monitor, write_run

ZOO_RUN = ROOT.parent / "shared/zoo-runs/ppo/LunarLander-v2_1"
RELEASED = ROOT / "benchmark_results/mspacman/zero-init.csv.gz"

pytestmark = pytest.mark.usefixtures("without_plots")


def resaved(text, separator=",", key=None, top=2, comma=False, **options):
    """As a spreadsheet saves it: every row as wide as the widest, and quotes wherever a cell holds one."""
    rows = list(csv.reader(text.splitlines()))
    rows[top:] = sorted(rows[top:], key=key) if key else rows[top:]
    if comma:
        rows[top:] = [
            [cell.replace(".", ",") if cell.lstrip("-")[:1].isdigit() else cell for cell in row] for row in rows[top:]
        ]
    out, width = io.StringIO(), max(map(len, rows))
    csv.writer(out, delimiter=separator, **options).writerows(row + [""] * (width - len(row)) for row in rows)
    return out.getvalue()


def names_last(text):
    header, names, *rows = resaved(text, key=lambda row: float(row[0])).splitlines()
    return "\n".join([header, *rows, names, ""])


MONITORS = {
    "sorted by score": lambda text: resaved(text, key=lambda row: float(row[0])),
    "best first": lambda text: resaved(text, key=lambda row: -float(row[0])),
    "sorted as text": lambda text: resaved(text, key=lambda row: row[0]),
    "sorted by length": lambda text: resaved(text, key=lambda row: int(row[1])),
    "newest first": lambda text: resaved(text, key=lambda row: -float(row[2])),
    "sorted with its names": names_last,
    "sorted with no last line end": lambda text: resaved(text, key=lambda row: float(row[0])).rstrip(),
    "commas": resaved,
    "semicolons": lambda text: resaved(text, ";"),
    "decimal commas": lambda text: resaved(text, ";", comma=True),
    "tabs": lambda text: resaved(text, "\t"),
    "all in quotes": lambda text: resaved(text, quoting=csv.QUOTE_ALL),
    "header in one cell": lambda text: '"' + text.replace('"', '""').replace("\n", '"\n', 1),
    "old Mac line ends": lambda text: resaved(text, lineterminator="\r"),
    "title and empty rows": lambda text: "My run,,\n,,\n" + resaved(text) + ",,\n,,\n",
    "capitals": lambda text: text.replace("r,l,t", "R,L,T"),
    "times sorted as text": lambda text: resaved(text, key=lambda row: row[2]),
    "a late row on top": lambda text: resaved(text, key=lambda row: not 50 < float(row[2]) < 52),
    "a row moved down": lambda text: resaved(text, key=lambda row: float(row[2]) + 9 * (40 < float(row[2]) < 42)),
    "a row of totals": lambda text: text + ",".join(map(str, np.loadtxt(text.splitlines()[2:], delimiter=",").sum(axis=0))),
    "a figure beside a row": lambda text: text.rstrip() + ",,12.5\n",
}


def change_monitors(folder, change):
    for path in folder.glob("*monitor.csv"):
        path.write_bytes(change(path.read_text()).encode())


@pytest.mark.parametrize("change", MONITORS)
@pytest.mark.parametrize("spread", [2, 1000])
def test_monitor_files_give_the_clean_result(tmp_path, change, spread):
    """With few different scores, sorted rows look much like a monitor that began again."""
    random = np.random.default_rng(0)
    scores, lengths = random.integers(spread, size=60) - 0.5, random.integers(1, spread + 1, size=60)
    rows = list(zip(scores, lengths, np.arange(60) + 0.25, strict=True))
    for index in range(2):
        write_monitor(tmp_path / f"{index}.monitor.csv", rows[index::2], env="ALE/Pöng-v0")
    change_monitors(tmp_path, MONITORS[change])
    run = read_run(tmp_path, [])
    assert run.scores.tolist() == scores.tolist() and run.steps.tolist() == lengths.cumsum().tolist()
    assert (run.env, run.started) == ("ALE/Pöng-v0", 1000)


@pytest.mark.skipif(not ZOO_RUN.exists(), reason="needs the logs of the zoo's published agents")
@pytest.mark.parametrize("change", ["sorted by score", "commas", "semicolons", "decimal commas", "header in one cell"])
def test_the_zoos_lander_after_a_spreadsheet(tmp_path, change):
    folder = shutil.copytree(ZOO_RUN, tmp_path / "run", copy_function=shutil.copyfile)
    change_monitors(folder, MONITORS[change])
    assert read_run(folder, []).scores[-100:].mean() == pytest.approx(151.55, abs=0.005)


def test_rows_sorted_by_a_column_of_the_users(tmp_path):
    path = write_monitor(tmp_path / "monitor.csv", [(index * 7 % 20, 5, index + 1, index % 3 == 0) for index in range(20)])
    clean = read_run(tmp_path, []).scores.tolist()
    path.write_text(resaved(path.read_text().replace("r,l,t", "r,l,t,is_success"), key=lambda row: row[3]), newline="")
    assert read_run(tmp_path, []).scores.tolist() == clean


def test_a_monitor_that_began_again_is_not_taken_for_sorted(tmp_path):
    write_monitor(tmp_path / "monitor.csv", [(-200 + (index > 25), 200, index % 10 + 1) for index in range(30)])
    notes = []
    assert read_run(tmp_path, notes).scores.tolist() == [-200] * 26 + [-199] * 4 and "starts again 2 time(s)" in notes[0]


def test_a_second_copy_of_a_monitor_file(tmp_path):
    folder, notes = write_run(tmp_path, [1, 2, 3]), []
    shutil.copy(folder / "0.monitor.csv", folder / "0 (1).monitor.csv")
    assert read_run(folder, notes).scores.tolist() == [1, 2, 3] and "0 (1).monitor.csv is a copy" in notes[0]


@pytest.mark.parametrize(
    "change, cause",
    [
        (lambda text: text.replace("1001.5,", '"1,001.5",').replace("1002.5,", '"1,002.5",'), "line 4, '\"1,001.5"),
        (lambda text: resaved(text, comma=True), "line 3, '\"1000,5"),
        (lambda text: resaved(text, ";", comma=True).replace(";1000;", ";1.000;"), "line 3, '1000,5;1.000"),
        (lambda text: text + text, "several headers"),
        (lambda text: text.partition("\n")[2], "lacks SB3's first line"),
        (lambda text: text.replace("r,l,t", "r,l,t,r"), "r, l, t, once each"),
    ],
)
def test_what_is_ambiguous_is_refused_by_its_cause(tmp_path, change, cause):
    write_monitor(tmp_path / "logs/monitor.csv", [(1000.5 + index, 1000, index + 1) for index in range(20)])
    change_monitors(tmp_path / "logs", change)
    assert cause in refusal("report", tmp_path / "logs", "-o", tmp_path / "out")


@pytest.mark.parametrize("count, seed", [(2, 0), (2, 1), (4, 2), (8, 3)])
def test_monitors_that_share_a_file_name(tmp_path, monkeypatch, count, seed):
    """Where lines tear depends on the digits of their times, so the clock is seeded too."""
    random = np.random.default_rng(seed)
    ticks = iter(1.7e9 + random.uniform(0, 0.003, 10_000).cumsum())
    monkeypatch.setattr("stable_baselines3.common.monitor.time", SimpleNamespace(time=lambda: float(next(ticks))))
    env = DummyVecEnv([lambda: Monitor(gym.make("CartPole-v1"), str(tmp_path / "logs"))] * count)
    env.seed(10 * seed), env.reset()
    for actions in random.integers(2, size=(3000, count)):
        env.step(actions)
    env.close()
    notes = []
    try:
        # A line that is glued together and still reads is rare enough to leave the mean alone.
        assert read_run(tmp_path, notes).scores.mean() == pytest.approx(22, abs=5)
    except InputError as error:
        notes.append(str(error))
    assert "same file name" in notes[0]


def through_pandas(text):
    return pd.read_csv(io.StringIO(text)).sample(frac=1, random_state=0).to_csv()


ARCHIVES = {
    "sorted by score": lambda text: resaved(text, key=lambda row: float(row[7]), top=1),
    "sorted by step": lambda text: resaved(text, key=lambda row: int(row[6]), top=1),
    "decimal commas": lambda text: "\ufeff" + resaved(text, ";", top=1, comma=True),
    "tabs": lambda text: resaved(text, "\t"),
    "title and empty rows": lambda text: "My runs,,,,,,,,\n,,,,,,,,\n" + resaved(text) + ",,,,,,,,\n\n",
    "capitals": lambda text: text.replace("label,env,", "Label, Env ,", 1),
    "a row of totals": lambda text: text + "Total,,,,3,,,1234.5,\nSum,,,,3,,99,1234.5,\n",
    "through pandas": through_pandas,
}


@pytest.mark.parametrize("change", ARCHIVES)
def test_a_released_archive_opens_whole_however_it_was_saved(tmp_path, change):
    (tmp_path / "episodes.csv").write_bytes(ARCHIVES[change](gzip.decompress(RELEASED.read_bytes()).decode()).encode())
    runs = {run.path: run for run in read_archive(tmp_path / "episodes.csv")}
    table = pd.read_csv(RELEASED)
    assert len(runs) == table.path.nunique() > 1
    for path, rows in table.groupby("path"):
        run, details = runs[path], json.loads(rows.details.iloc[0])
        assert (run.steps.tolist(), run.scores.tolist()) == (rows.step.tolist(), rows.score.tolist())
        assert [run.label, run.env, run.algo, run.policy, run.seed] == rows.iloc[0].tolist()[:5]
        assert all(getattr(run, name) == value for name, value in details.items() if name not in ("format", "episodes"))


def test_an_archive_keeps_every_bit_of_a_score(tmp_path):
    folder = write_run(tmp_path / "logs", np.random.default_rng(0).normal(size=2000))
    report(tmp_path, folder)
    assert read_archive(tmp_path / "episodes.csv.gz")[0].scores.tolist() == read_run(folder, []).scores.tolist()


def test_an_archive_with_two_runs_of_one_path_and_an_edited_label(tmp_path):
    for index in range(2):
        shutil.rmtree(tmp_path / "logs", ignore_errors=True)
        report(tmp_path / f"parts/{index}", write_run(tmp_path / "logs", [index, 5], started=1.0 + index))
    report(tmp_path, tmp_path / "parts")
    text = gzip.decompress((tmp_path / "episodes.csv.gz").read_bytes()).decode()
    (tmp_path / "edited.csv").write_text(text.replace("\nbaseline,", "\nmine,"))
    rows, _ = report(tmp_path / "out", tmp_path / "edited.csv")
    assert column(rows, "label") == ["mine", "mine"] and column(rows, "final_score") == ["2.5", "3.0"]


@pytest.mark.parametrize(
    "change, cause",
    [
        (lambda lines: [*lines[:5], lines[5].rsplit(",", 2)[0] + ',"1,250",', *lines[6:]], "line 6 has .* the score '1,250'"),
        (lambda lines: [*lines, lines[-1]], "added to or cut"),
        (lambda lines: [lines[0], *lines[2:]], "has its details"),
        (lambda lines: [lines[0], lines[1][:-30] + '"', *lines[2:]], "changed or cut"),
        (lambda lines: [lines[0].replace("score", "reward"), *lines[1:]], "no line names the columns .* score"),
        (lambda lines: [line.replace('""format"": 1', '""format"": 4') for line in lines], "upgrade"),
    ],
)
def test_a_damaged_archive_is_refused_by_its_cause(tmp_path, change, cause):
    (tmp_path / "episodes.csv").write_text("\n".join(change(gzip.decompress(RELEASED.read_bytes()).decode().splitlines())))
    with pytest.raises(InputError, match=cause):
        read_archive(tmp_path / "episodes.csv")


def aliases(opening, closing):
    return "a0: &a0 {x: 1}\n" + "".join(f"a{n}: &a{n} {opening}*a{n - 1}, *a{n - 1}{closing}\n" for n in range(1, 19))


@pytest.mark.parametrize(
    "text, limit",
    [
        (aliases("[", "]"), "at most 200,000 values"),
        (aliases("{<<: [", "]}"), "at most 200,000 values"),
        (f"a: &a {'x' * 10_000}\nb: [{'*a, ' * 1000}]", "1,000,000 characters"),
        ("a: &a [*a]", "at most 50 levels"),
        ("a: " + "[" * 600, "at most 50 levels"),
        ("a: " + "[" * 60, "at most 50 levels"),
    ],
    ids=["lists", "merges", "text", "loop", "brackets", "within Python's own limit"],
)
def test_records_past_a_limit(tmp_path, text, limit):
    (write_run(tmp_path / "logs", [1]) / "CartPole-v1/config.yml").write_text(text)
    assert limit in refusal("report", tmp_path / "logs", "-o", tmp_path / "out")


@pytest.mark.parametrize(
    "row, limit", [(b"a,E-v0,ppo,asf,0,p,1,1.0,\n", "200 times its size"), (b"0" * 26, "a line may take")]
)
def test_an_archive_that_unpacks_to_gigabytes(tmp_path, row, limit):
    """Gzip files can be joined, so this one is made in an instant."""
    head = gzip.compress(b"label,env,algo,policy,seed,path,step,score,details\n")
    (tmp_path / "big.csv.gz").write_bytes(head + gzip.compress(row * 100_000) * 100)
    assert limit in refusal("report", tmp_path / "big.csv.gz", "-o", tmp_path / "out")


def test_a_runs_other_files_past_their_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("sb3_attention.runs.reading.MAX_EXTRA_BYTES", 10)
    folder, notes = write_run(tmp_path, [1]), []
    np.savez_compressed(folder / "evaluations.npz", timesteps=[1], results=[[1]])
    (folder / "evaluation.json").write_text(json.dumps({"mean": 7, "std": 1, "episodes": 5, "steps": 1000}))
    with zipfile.ZipFile(folder / "CartPole-v1.zip", "w") as model:
        model.writestr("data", json.dumps({"num_timesteps": 999}))
    run = read_run(folder, notes)
    assert (run.length, run.evaluation, run.eval_curve) == (10, {}, []) and all("over 0 MB" in note for note in notes)
