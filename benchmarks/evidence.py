"""How well calibrated are the likelihood ratios on new identities? python benchmarks/evidence.py

SAMEWISE_DATA names the folder of data sets. It prints the first table of docs/background/likelihood-ratios.md.
"""

import warnings

import numpy as np
from accuracy import heading, row
from fields import load
from rates import rows_of

import samewise as sw

# For each data set, the sizes of the two sets that are compared.
SETS = {
    "fields/glass-nfi": (2, 2),
    "fields/glass-zadora": (3, 5),
    "fields/handwriting": (2, 2),
    "fields/gait": (2, 3),
    "fields/leaves": (5, 5),
    "cfp/mobilefacenet": (5, 5),
}
SEEDS = range(100, 105)
N_TRAINING, N_TESTED = 60, 200
TARGET_FMR = 0.01


def two_sets_each(identities, chosen, sizes, rng):
    """For each chosen identity with enough rows, the row numbers of two sets that share none."""
    drawn = [rows_of([one], identities, sum(sizes), rng) for one in chosen]
    return [(rows[: sizes[0]], rows[sizes[0] :]) for rows in drawn if len(rows) == sum(sizes)]


def measure(model, X, sets):
    """Cllr, the calibration loss, and the FMR over its target, for every first set against every second one.

    This does what `compare_sets` does, for all the pairs at once.
    """
    counts = [len(rows) for rows in sets[0]]
    scorer = model.guarded_scorer if counts == [1, 1] else model.set_scorer
    rule = model.decision_rule.for_sets(*counts)
    means = np.array([[X[rows].mean(axis=0) for rows in two] for two in sets])
    first, second = scorer.embed(means[:, 0]), scorer.embed(means[:, 1])
    scores = scorer.head.for_sets(*counts).crossed(first, second).ravel()
    same = np.eye(len(sets), dtype=bool).ravel()
    log_ratios, accepted = rule.log_likelihood_ratios(scores), rule.accepts(scores)
    cllr = sw.metrics.cllr(same, log_ratios)
    return cllr, cllr - sw.metrics.min_cllr(same, log_ratios), accepted[~same].mean() / TARGET_FMR


def main():
    heading("data", "samples a side", "Cllr", "calibration loss", "FMR over its target")
    for name, sizes in SETS.items():
        X, identities = load(name)
        figures = {(1, 1): [], sizes: []}
        for seed in SEEDS:
            rng = np.random.default_rng(seed)
            known, strangers = np.split(rng.permutation(identities.max() + 1), [N_TRAINING])
            train = rows_of(known, identities, 12, rng)
            model = sw.fit(X[train], identities[train], fmr=TARGET_FMR)
            for counts, results in figures.items():
                sets = two_sets_each(identities, strangers, counts, rng)[:N_TESTED]
                results.append(measure(model, X, sets))
        for (n, m), results in figures.items():
            cllr, loss, fmr = np.mean(results, axis=0)
            row(name.removeprefix("fields/"), f"{n} and {m}", f"{cllr:.3f}", f"{loss:.3f}", f"{fmr:.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", sw.SamewiseWarning)
    main()
