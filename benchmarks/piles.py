"""What an unlabelled pile adds to twelve labelled identities, and what it gives alone: python benchmarks/piles.py

SAMEWISE_DATA names the folder of data sets. It prints a table of docs/background/grouping.md.
"""

import warnings

import numpy as np
from accuracy import heading, row
from fields import load, pair_scores
from rates import rows_of

import samewise as sw

SETS = [
    "omniglot/cnn",
    "cfp/mobilefacenet",
    "lfw/mobilefacenet",
    "fields/handwriting",
    "fields/glass-zadora",
    "fields/leaves",
]
SEEDS = range(100, 103)
N_LABELLED, PILE_ROWS, TEST_ROWS, TARGET_FMR = 12, 2_400, 1_000, 0.01


def measure(X, identities, seed):
    """For the labels alone, both together and the pile alone: the EER in percent, the FMR over its target, and F."""
    rng = np.random.default_rng(seed)
    known = rng.permutation(np.flatnonzero(np.bincount(identities) >= 4))[:N_LABELLED]
    others = rng.permutation(np.setdiff1d(identities, known))
    in_pile, fresh = np.split(others, [2 * len(others) // 3])
    labelled = rows_of(known, identities, 8, rng)
    pile = rows_of(in_pile, identities, 12, rng)[:PILE_ROWS]
    pile = pile[~(X[pile, None] == X[labelled]).all(axis=2).any(axis=1)]  # Some glass objects share a reading.
    test = rows_of(fresh, identities, 6, rng)[:TEST_ROWS]

    models = [sw.fit(X[labelled], identities[labelled], unlabelled=rows, fmr=TARGET_FMR) for rows in (None, X[pile])]
    models.append(sw.fit(X[pile], fmr=TARGET_FMR))
    figures = []
    for model in models:
        same, scores = pair_scores(model, X[test], identities[test])
        found = sw.group(model, X[pile], identities[pile])
        fmr = np.mean(scores[~same] >= model.threshold)
        figures.append(
            [100 * sw.metrics.eer(same, scores), fmr / TARGET_FMR, 2 / (1 / found.precision + 1 / found.recall)]
        )
    return figures


def main():
    heading("data", "EER: labels, both, pile alone", "FMR over its 1% target, likewise", "F, likewise")
    for name in SETS:
        X, identities = load(name)
        means = np.mean([measure(X, identities, seed) for seed in SEEDS], axis=0)
        row(name.removeprefix("fields/"), *(", ".join(f"{value:.2f}" for value in column) for column in means.T))


if __name__ == "__main__":
    warnings.simplefilter("ignore", sw.SamewiseWarning)
    main()
