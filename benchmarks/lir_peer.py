"""Likelihood ratios for sets, beside those of the Netherlands Forensic Institute's `lir` package.

    SAMEWISE_DATA=... python benchmarks/lir_peer.py

Both sides learn from the same identities, and are tested on the same sets of other identities. lir runs its two-level
model with empirical bounds, in an environment of its own. The exit status is 1 unless Samewise has the lower Cllr on
every data set. It prints the second table of docs/background/likelihood-ratios.md.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from accuracy import heading, row
from evidence import measure, two_sets_each
from fields import load
from metric_learn_peer import peer_python
from rates import rows_of

import samewise as sw

REQUIREMENTS = ("lir==1.3.1",)
WORKER = Path(__file__).with_name("lir_peer_worker.py")
SETS = {"glass-nfi": (2, 2), "glass-zadora": (3, 5), "handwriting": (2, 2)}
SEEDS = range(200, 205)
N_TRAINING, N_TESTED = 100, 60


def their_cllr(python, work, X, identities, train, sets):
    np.savez(
        work / "input.npz",
        train=X[train],
        identities=identities[train],
        first=np.array([X[first] for first, _ in sets]),
        second=np.array([X[second] for _, second in sets]),
    )
    subprocess.run([python, WORKER, work / "input.npz", work / "ratios.npy"], check=True)
    log_ratios = np.load(work / "ratios.npy")
    return sw.metrics.cllr(np.eye(len(sets), dtype=bool).ravel(), log_ratios.ravel())


def compare(name, sizes, python, work):
    """The mean Cllr of each side, and the number of splits on which Samewise's is lower."""
    X, identities = load(f"fields/{name}")
    results = []
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        known, strangers = np.split(rng.permutation(identities.max() + 1), [N_TRAINING])
        train = rows_of(known, identities, 12, rng)
        sets = two_sets_each(identities, strangers, sizes, rng)[:N_TESTED]
        ours, _, _ = measure(sw.fit(X[train], identities[train], fmr=0.01), X, sets)
        results.append((ours, their_cllr(python, work, X, identities, train, sets)))
    ours, theirs = np.transpose(results)
    return ours.mean(), theirs.mean(), int((ours < theirs).sum())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--environment", type=Path, help="keep lir's environment in this folder")
    environment = parser.parse_args().environment
    is_always_lower = True
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        python = peer_python(environment or work / "environment", REQUIREMENTS)
        heading("data", "samples a side", "Samewise", "lir", "splits on which Samewise is lower")
        for name, sizes in SETS.items():
            ours, theirs, n_lower = compare(name, sizes, python, work)
            row(name, f"{sizes[0]} and {sizes[1]}", f"{ours:.3f}", f"{theirs:.3f}", f"{n_lower} of {len(SEEDS)}")
            is_always_lower &= ours < theirs
    return 0 if is_always_lower else 1


if __name__ == "__main__":
    warnings.simplefilter("ignore", sw.SamewiseWarning)
    sys.exit(main())
