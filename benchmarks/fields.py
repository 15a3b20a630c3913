"""What auto's kernel gains and costs on tables that are not faces: python benchmarks/fields.py

SAMEWISE_DATA names the folder of data sets. It prints a table of docs/trust/results.md.
"""

import time
import warnings
from unittest.mock import patch

import numpy as np
from accuracy import DATA, heading, row

import samewise as sw
from samewise.learners import auto

SETS = ["glass-nfi", "glass-zadora", "handwriting", "leaves", "gait", "ivectors"]
N_FOLDS, TEST_ROWS = 4, 1_500


def load(name):
    """The features, and a number for each row's identity."""
    arrays = np.load(DATA / f"{name}.npz")
    return arrays["features"].astype(np.float32), np.unique(arrays["identities"], return_inverse=True)[1]


def pair_scores(model, X, identities):
    """Whether each pair of the rows is the same, and its score."""
    a, b = np.triu_indices(len(X), 1)
    return identities[a] == identities[b], model.compare_all(X, X)[a, b]


def cross_validated(X, identities, method):
    """The mean EER of what `fit` saves, and the seconds that all the fits took."""
    rng = np.random.default_rng(0)
    folds, eers, seconds = rng.permutation(identities.max() + 1)[identities] % N_FOLDS, [], 0.0
    for fold in range(N_FOLDS):
        start = time.perf_counter()
        model = sw.fit(X[folds != fold], identities[folds != fold], method=method, equal_errors=True)
        seconds += time.perf_counter() - start
        test = rng.permutation(np.flatnonzero(folds == fold))[:TEST_ROWS]
        eers.append(sw.metrics.eer(*pair_scores(model, X[test], identities[test])))
    return f"{100 * np.mean(eers):.2f}", seconds


def main():
    warnings.simplefilter("ignore", sw.SamewiseWarning)
    heading("table", "rows x columns", "cosine", "auto without the kernel", "auto", "slowdown of `fit` by the kernel")
    for name in SETS:
        X, identities = load(f"fields/{name}")
        cosine, _ = cross_validated(X, identities, "cosine")
        with patch.object(auto, "_affords_kernel", return_value=False):
            linear, without = cross_validated(X, identities, "auto")
        eer, seconds = cross_validated(X, identities, "auto")
        row(name, f"{X.shape[0]:,} x {X.shape[1]}", cosine, linear, eer, f"{seconds / without:.1f}")


if __name__ == "__main__":
    main()
