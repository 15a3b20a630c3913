"""Known or new, in small galleries whose own samples trained the model: python benchmarks/small_galleries.py

SAMEWISE_DATA names the folder of data sets. The threshold was designed on the seeds 11 to 26, and on the first seven
sets. The figures in the manual are from the default seeds.
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
from accuracy import heading, row
from fields import load

import samewise as sw

SETS = [
    "lfw/mobilefacenet",
    "cfp/mobilefacenet",
    "fields/leaves",
    "omniglot/cnn",
    "fields/gait",
    "fields/glass-zadora",
    "lfw/fisher",
    "lfw/lbp",
]
N_QUERIES = 4
N_STRANGERS = 300


def trial(X, identities, n_known, n_enrolled, method, seed):
    """Return the shares of known queries that are named, misnamed and unknown, and of strangers named and unknown."""
    rng = np.random.default_rng([seed, n_known])
    order = rng.permutation(identities.max() + 1)
    rows_by_identity = {one: rng.permutation(np.flatnonzero(identities == one)) for one in order[:3_000]}
    known = [one for one, rows in rows_by_identity.items() if len(rows) >= n_enrolled + N_QUERIES][:n_known]
    others = [one for one in rows_by_identity if one not in known][:N_STRANGERS]
    enrolled = np.concatenate([rows_by_identity[one][:n_enrolled] for one in known])
    queries = np.concatenate([rows_by_identity[one][-N_QUERIES:] for one in known])
    strangers = np.concatenate([rows_by_identity[one][:2] for one in others])

    with tempfile.TemporaryDirectory() as folder:
        gallery = sw.Gallery(Path(folder, "gallery"), sw.fit(X[enrolled], identities[enrolled], method=method))
        gallery.enrol(identities[enrolled], X[enrolled])
        of_known = gallery.identify(X[queries])
        of_strangers = np.array(gallery.identify(X[strangers]).verdicts)
    verdicts = np.array(of_known.verdicts)
    is_right = of_known.identities[:, 0] == identities[queries].astype(str)
    return (
        np.mean((verdicts == "match") & is_right),
        np.mean((verdicts == "match") & ~is_right),
        np.mean(verdicts == "unknown"),
        np.mean(of_strangers == "match"),
        np.mean(of_strangers == "unknown"),
    )


def measure(X, identities, sizes, n_enrolled, method, seeds):
    trials = [trial(X, identities, n_known, n_enrolled, method, seed) for n_known in sizes for seed in seeds]
    return np.mean(trials, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(100, 106))
    parser.add_argument("--identities", type=int, nargs="+", default=[8, 15, 30])
    parser.add_argument("--samples", type=int, default=4, help="how many samples of each identity are enrolled")
    parser.add_argument("--method", default="auto")
    options = parser.parse_args()
    warnings.simplefilter("ignore", sw.SamewiseWarning)

    heading("vectors", "known: named", "misnamed", "unknown", "strangers: named", "unknown")
    for name in options.sets:
        shares = measure(*load(name), options.identities, options.samples, options.method, options.seeds)
        row(name, *(f"{share:.1%}" for share in shares))


if __name__ == "__main__":
    main()
