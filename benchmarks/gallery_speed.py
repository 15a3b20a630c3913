"""A gallery of 100,000 identities and a pile of 200,000 rows, 128 wide. Times are of the CPU, and ratios within a run.

With the argument `gallery`, `changes` or `group` it runs only that part. It exits with 1 if a target is missed.
"""

import resource
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np

import samewise as sw
from samewise.identification import approximate

SIZE, QUERIES, WIDTH = 100_000, 1_000, 128
IDENTIFY_TARGET, ENROL_TARGET, GROUP_TARGET = 1.3, 1.3, 3e9
AFTER_CHANGE_TARGET, CORRECTION_TARGET = 2, 1.5
PILE, GROWTH_TARGET = 200_000, 20
rng = np.random.default_rng(0)
BETWEEN = np.geomspace(1.5, 0.3, WIDTH, dtype=np.float32)
WITHIN = (np.linalg.qr(np.random.default_rng(1).normal(size=(WIDTH, WIDTH)))[0] * BETWEEN[:, None]).astype(np.float32)
warnings.simplefilter("ignore", sw.SamewiseWarning)


def noise(count):
    return rng.standard_normal((count, WIDTH), np.float32)


def people(count, each):
    identities = np.repeat(np.arange(count), each)
    return noise(count)[identities] + 0.7 * noise(len(identities)), identities


def seconds(work):
    start = time.process_time()
    work()
    return time.process_time() - start


def identify(path, model, X, names):
    """Both sides measure their threshold on the gallery. A `Gallery` that stays open does so only once."""
    queries = X[rng.choice(SIZE, QUERIES)] + 0.7 * noise(QUERIES)
    searching = partial(sw.search, model, X, queries, gallery_identities=names)
    rounds = [(seconds(searching), seconds(lambda: sw.Gallery(path).identify(queries))) for _ in range(3)]
    search, first = np.min(rounds, axis=0)
    gallery = sw.Gallery(path)
    later = min(seconds(lambda: gallery.identify(queries)) for _ in range(3))
    ratios = f"{first / search:.2f} times that with opening the file, then {later / search:.2f}"
    print(f"  search {search:.2f} s; identify {ratios} (target {IDENTIFY_TARGET})")
    return first / search <= IDENTIFY_TARGET


def enrol_one(paths):
    """The galleries take turns, so that a busy moment slows them all alike."""
    galleries = [*map(sw.Gallery, paths)]
    rounds = [[seconds(partial(one.enrol, f"new {turn}", noise(1))) for one in galleries] for turn in range(40)]
    return np.median(rounds, axis=0)


def gallery():
    (X, identities), training, met = people(SIZE, 1), people(1_000, 4), True
    names = identities.astype(str)
    for method in ("cosine", "plda"):
        print(method)
        model = sw.fit(*training, method=method)
        with tempfile.TemporaryDirectory() as folder:
            paths = {size: Path(folder, f"{size}.gallery") for size in (100, 2_000, 10_000, SIZE)}
            for size, path in paths.items():
                sw.Gallery(path, model).enrol(names[:size], X[:size])
            met &= identify(paths[SIZE], model, X, names)
            costs = dict(zip(paths, enrol_one(paths.values()), strict=True))
        print("  enrolling one more: " + ", ".join(f"{1e3 * cost:.1f} ms at {size:,}" for size, cost in costs.items()))
        met &= costs[SIZE] / costs[2_000] <= ENROL_TARGET
    return met


def merge_in_another_process(path, name, into):
    subprocess.run([sys.executable, "-m", "samewise", "merge", path, name, into], check=True, capture_output=True)


def identify_after_changes(path, X):
    """Return the time of one query just after each kind of change, over that of a warm one."""
    gallery = sw.Gallery(path)
    query = partial(gallery.identify, X[:1])
    query()
    changes = {
        "enrol": lambda turn: gallery.enrol(f"new {turn}", noise(1)),
        "assign": lambda turn: gallery.assign(1 + 4 * turn, "500"),
        "another process's merge": lambda turn: merge_in_another_process(path, str(600 + turn), str(700 + turn)),
        "erase": lambda turn: gallery.remove_samples(5_000 + turn),
    }
    ratios = {}
    for kind, change in changes.items():
        rounds = []
        for turn in range(3 if kind == "erase" else 15):
            change(turn)
            rounds.append((seconds(query), seconds(query)))
        after, warm = np.median(rounds, axis=0)
        ratios[kind] = after / warm
    return ratios


def changes():
    model = sw.fit(*people(500, 4))
    X, identities = people(SIZE // 4, 4)
    corrections = {
        "rename": lambda gallery, turn: gallery.rename(turn, f"renamed {turn}"),
        "assign": lambda gallery, turn: gallery.assign(400 + 4 * turn, 200 + turn),
        "merge": lambda gallery, turn: gallery.merge(300 + turn, 400 + turn),
    }
    with tempfile.TemporaryDirectory() as folder:
        paths = {size: Path(folder, f"{size}.gallery") for size in (2_000, SIZE)}
        for size, path in paths.items():
            sw.Gallery(path, model).enrol(identities[:size], X[:size])
        galleries = [sw.Gallery(path) for path in paths.values()]
        growth = {}
        for kind, correct in corrections.items():
            rounds = [[seconds(partial(correct, gallery, turn)) for gallery in galleries] for turn in range(40)]
            small, large = np.median(rounds, axis=0)
            growth[kind] = large / small
        after_change = identify_after_changes(paths[SIZE], X)
    for title, ratios in ("among 100,000 over among 2,000", growth), ("identify after it over warm", after_change):
        print(f"{title}: " + ", ".join(f"{kind} {ratio:.2f}" for kind, ratio in ratios.items()))
    return max(growth.values()) <= CORRECTION_TARGET and max(after_change.values()) <= AFTER_CHANGE_TARGET


def pile(count, each):
    """Rows like a network's embeddings: identities and noise each fill some directions far more than others."""
    identities = np.repeat(np.arange(count), each)
    rows = noise(count)[identities] * BETWEEN + 1.35 * noise(count * each) @ WITHIN
    return rows, identities


def timed_grouping(model, X, identities):
    start = time.process_time()
    found = sw.group(model, X, identities)
    return time.process_time() - start, 2 / (1 / found.precision + 1 / found.recall)


def group():
    model = sw.fit(*pile(250, 6))
    small, large = pile(PILE // 100, 10), pile(PILE // 10, 10)
    with patch.object(approximate, "MIN_STORED_ROWS", np.inf):
        exact_seconds, exact_f = timed_grouping(model, *small)
    small_seconds, small_f = timed_grouping(model, *small)
    large_seconds, large_f = timed_grouping(model, *large)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    growth = large_seconds / small_seconds
    print(
        f"group: {PILE // 10:,} rows in {small_seconds:.1f} s with BCubed F {small_f:.3f}; "
        f"without faiss {exact_seconds:.1f} s and {exact_f:.3f} (target: within 0.01)\n"
        f"group: {PILE:,} rows in {growth:.1f} times as long (target 20) and {peak / 1e9:.2f} GB (target 3), "
        f"with BCubed F {large_f:.3f}"
    )
    return growth <= GROWTH_TARGET and peak < GROUP_TARGET and abs(small_f - exact_f) <= 0.01


if __name__ == "__main__":
    if len(sys.argv) > 1:
        sys.exit(not {"gallery": gallery, "changes": changes, "group": group}[sys.argv[1]]())
    # Each in a process of its own, so that the peak of memory is its own.
    runs = [subprocess.run([sys.executable, __file__, part]) for part in ("gallery", "changes", "group")]
    sys.exit(max(run.returncode for run in runs))
