"""Whether the rates that `fit` states hold, and what its average costs: python benchmarks/rates.py [promise|cost]...

SAMEWISE_DATA names the folder of data sets. The parts print the tables of docs/trust/error-rates.md and
docs/background/thresholds.md.
"""

import sys
import tempfile
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
from accuracy import heading, row
from fields import load, pair_scores

import samewise as sw
from samewise.learners.methods import make_learner

SETS = ["omniglot/cnn", "cfp/mobilefacenet", "fields/handwriting", "fields/glass-zadora", "fields/gait"]
SETS += ["fields/ivectors"]
TARGET = 0.01
SEEDS = range(20, 24)


def rows_of(chosen, identities, most, rng):
    return np.concatenate([rng.permutation(np.flatnonzero(identities == one))[:most] for one in chosen])


def trials(sizes, **options):
    """For each fit: its FMR over the target, and whether its FMR and FNMR are under their bounds. NaN if refused."""
    for (X, identities), size, seed in product(map(load, SETS), sizes, SEEDS):
        rng = np.random.default_rng([seed, size])
        known, strangers = np.split(rng.permutation(identities.max() + 1), [size])
        if len(strangers) < 60:
            continue
        train, test = rows_of(known, identities, 6, rng), rows_of(strangers[:500], identities, 4, rng)
        try:
            model = sw.fit(X[train], identities[train], fmr=TARGET, **options)
        except sw.SamewiseError:
            yield np.nan, np.nan, np.nan
            continue
        found = sw.metrics.rates_at(*pair_scores(model, X[test], identities[test]), model.threshold)
        stated = model.operating_point
        yield found.fmr.value / TARGET, found.fmr.value <= stated.fmr.high, found.fnmr.value <= stated.fnmr.high


def promise():
    heading("fit", "fits (refused)", "FMR bound", "FNMR bound", "under target", "over 3x", "median", "worst")
    runs = [(name, (8, 20, 50, 120), {"method": name}) for name in ("auto", "plda", "kissme", "ec-rmml")]
    for name, sizes, options in [*runs, ("auto, confidence=0.95", (20, 50, 120), {"confidence": 0.95})]:
        found = np.array(list(trials(sizes, **options)), float)
        ratios, *holds = found[~np.isnan(found[:, 0])].T
        shares = (f"{np.mean(share):.1%}" for share in (*holds, ratios <= 1, ratios > 3))
        count = f"{len(ratios)} ({len(found) - len(ratios)})"
        row(name, count, *shares, f"{np.median(ratios):.2f}x", f"{ratios.max():.1f}x")


def costs_of(model, X, identities):
    """Its file's bytes, the seconds that all the pairs of X take, and its EER there."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "model"))
        size = path.stat().st_size
    times = []
    for _ in range(5):
        start = time.perf_counter()
        model.compare_all(X, X)
        times.append(time.perf_counter() - start)
    return size, min(times), sw.metrics.eer(*pair_scores(model, X, identities))


def cost():
    """The average that `fit` saves, against one model trained on all the same identities."""
    heading("vectors, training identities", "method", "file, MB", "scoring time", "EER, %")
    for name, size in [("fields/handwriting", 50), ("cfp/mobilefacenet", 120), ("omniglot/cnn", 500)]:
        X, identities = load(name)
        rng = np.random.default_rng(0)
        known, strangers = np.split(rng.permutation(identities.max() + 1), [size])
        train, test = rows_of(known, identities, 20, rng), rows_of(strangers[:500], identities, 6, rng)
        for method in ("auto", "kissme"):
            single = make_learner(method, 0).fit(X[train], identities[train]).model_
            average = sw.fit(X[train], identities[train], method=method)
            one, many = (costs_of(model, X[test], identities[test]) for model in (single, average))
            sizes, eers = f"{one[0] / 1e6:.2f} → {many[0] / 1e6:.2f}", f"{100 * one[2]:.2f} → {100 * many[2]:.2f}"
            row(f"{name}, {size}", method, sizes, f"{many[1] / one[1]:.1f}x", eers)


if __name__ == "__main__":
    warnings.simplefilter("ignore", sw.SamewiseWarning)
    for asked in sys.argv[1:] or ["promise", "cost"]:
        {"promise": promise, "cost": cost}[asked]()
