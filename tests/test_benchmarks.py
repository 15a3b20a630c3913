"""Each benchmark still runs. Its sizes are cut down here, so its figures mean nothing and its targets are ignored."""

import importlib
import re
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
GLASS = "fields/glass-zadora"

pytestmark = pytest.mark.filterwarnings("ignore::samewise.SamewiseWarning")


def run_once(work, operations, repeats):
    work()
    return 1.0, 1.0


# For each script: the values that replace its own, and what to call.
SMOKE_RUNS = {
    "accuracy": ({}, lambda script: script.row(*script.eers("lfw/mobilefacenet, pairs", ["cosine", "rmml"], 16))),
    "ecsl_memory": ({}, lambda script: script.main(["--pairs", "2000", "--width", "8"])),
    "evidence": ({"SETS": {GLASS: (2, 2)}, "SEEDS": [0], "N_TESTED": 5}, lambda script: script.main()),
    "fields": ({"SETS": ["glass-zadora"], "N_FOLDS": 2, "TEST_ROWS": 200}, lambda script: script.main()),
    "frames": ({"FRAMES": 2, "ROUNDS": 1}, lambda script: script.main(Path.cwd())),
    "gallery": ({"SETS": [GLASS], "SEEDS": [0]}, lambda script: (script.identify(), script.group())),
    "gallery_speed": ({"SIZE": 2_100, "PILE": 2_000, "QUERIES": 10}, lambda script: (script.gallery(), script.group())),
    "index": ({"JOBS": [(GLASS, "plda", 3)], "N_TIMED": 100}, lambda script: script.main()),
    "photos": ({}, lambda script: script.main(["network"])),
    "photos_speed": ({"PHOTOS": 2, "ROUNDS": 1}, lambda script: script.main()),
    "piles": ({"SETS": [GLASS], "SEEDS": [0], "PILE_ROWS": 300}, lambda script: script.main()),
    "rates": ({"SETS": [GLASS], "SEEDS": [0]}, lambda script: script.promise()),
    "search": ({"GALLERY": 2_000, "QUERIES": 10, "ROUNDS": 1}, lambda script: script.speed()),
    "server": ({"SIZE": 2_000, "SECONDS": 1, "ROUNDS": 1, "PHOTOS": 2}, lambda script: script.main()),
    "small_galleries": ({}, lambda script: print(script.measure(*script.load(GLASS), [8], 4, "auto", [0]))),
    "speed": ({"ROWS": 2_000, "WIDTH": 32, "against_bound": run_once}, lambda script: (script.fit(), script.plda())),
    "unchanged": (
        {"FITTED_METHODS": ["plda"], "ESTIMATORS": ["RMML"]},
        lambda script: script.compare({}, script.measure()),
    ),
    "unusable": ({"TABLES": ["glass-zadora"], "EMBEDDINGS": []}, lambda script: (script.tables(), script.sound())),
}
ONLY_IMPORTED = ["lir_peer", "lir_peer_worker", "metric_learn_peer", "metric_learn_peer_worker"]
"""These need an environment of their own, with another package in it."""


@pytest.fixture
def import_script(real_data, monkeypatch, tmp_path):
    monkeypatch.setenv("SAMEWISE_DATA", str(real_data))
    monkeypatch.syspath_prepend(BENCHMARKS)
    monkeypatch.chdir(tmp_path)
    yield importlib.import_module
    for path in BENCHMARKS.glob("*.py"):
        sys.modules.pop(path.stem, None)


@pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read their memory use from Linux")
@pytest.mark.parametrize("name", SMOKE_RUNS)
def test_a_small_run_prints_figures(name, import_script, monkeypatch, capsys):
    script = import_script(name)
    replacements, run = SMOKE_RUNS[name]
    for attribute, value in replacements.items():
        monkeypatch.setattr(script, attribute, value)
    run(script)
    assert re.search(r"\d\.\d|values moved", capsys.readouterr().out)


def test_the_peers_benchmark_can_be_imported(import_script):
    assert callable(import_script("metric_learn_peer").main)
    assert callable(import_script("lir_peer").main)


def test_no_benchmark_is_left_out():
    assert {path.stem for path in BENCHMARKS.glob("*.py")} == {*SMOKE_RUNS, *ONLY_IMPORTED}
