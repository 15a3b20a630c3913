"""Error rates on real data: python benchmarks/accuracy.py [methods|auto|residual|threshold]...

SAMEWISE_DATA names the folder of data sets. Each part prints one table of docs/trust/results.md.
"""

import os
import sys
import warnings
from pathlib import Path

import numpy as np

import samewise as sw

DATA = Path(os.environ["SAMEWISE_DATA"])
SETS = {
    "lfw/lbp, pairs": ("lfw/lbp.npz", "lfw/pairs.txt"),
    "lfw/fisher, pairs": ("lfw/fisher.npz", "lfw/pairs.txt"),
    "lfw/fisher, identities": ("lfw/fisher.npz", "lfw/pairs.txt"),
    "omniglot, identities": ("omniglot/cnn.npz", "omniglot/pairs.csv"),
    "cfp, identities": ("cfp/mobilefacenet.npz", "cfp/pairs.csv"),
    "lfw/mobilefacenet, pairs": ("lfw/mobilefacenet.npz", "lfw/pairs.txt"),
}


def eers(name, methods, pca=None):
    """EERs in %, each the mean over the list's folds."""
    vectors, pairs = SETS[name]
    evaluation = sw.evaluate(
        sw.read_vectors(DATA / vectors),
        pairs=sw.read_pairs(DATA / pairs),
        train_on=name.split(", ")[1],
        methods=methods,
        pca=pca,
    )
    return [f"{100 * result.eer:.2f}" for result in evaluation.results]


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def methods():
    names = ["euclidean", "mahalanobis", "kissme", "xqda", "sild", "rmml", "ec-rmml", "ec-xqda", "ec-kissme"]
    heading("vectors, training", "PCA", *names)
    for name, pca in [
        ("lfw/lbp, pairs", 100),
        ("lfw/lbp, pairs", 320),
        ("lfw/fisher, pairs", 320),
        ("omniglot, identities", 320),
        ("cfp, identities", 128),
        ("lfw/mobilefacenet, pairs", 128),
    ]:
        row(name, pca, *eers(name, names, pca))


def auto():
    heading("vectors, training", "cosine", "auto", "PCA for the next three", "plda", "plda, cohort", "ridge-plda")
    for name, pca in zip(SETS, [320, 512, 512, 320, 128, 128], strict=True):
        fixed = eers(name, ["plda", sw.ScoreNorm(sw.PLDA()), "ridge-plda"], pca)
        row(name, *eers(name, ["cosine", "auto"]), pca, *fixed)


def residual():
    stages = [3, 5, 7, 10]
    heading("vectors, training", "PCA", "cascade", *(f"{n} stages" for n in stages))
    for name, pca in [("lfw/lbp, pairs", 100), ("omniglot, identities", 160)]:
        for label, base in [("ec-rmml", sw.RMML(strength=0.1)), ("ec-xqda", sw.XQDA())]:
            for share in (0, 0.3):
                found = eers(name, [sw.ECML(base, n, residual=share) for n in stages], pca)
                row(name, pca, f"{label}, residual={share}" if share else label, *found)


def threshold():
    """Fit for an FMR of 0.1% on four folds of Omniglot, and count on every pair of the fifth."""
    vectors, pairs = sw.read_vectors(DATA / "omniglot/cnn.npz"), sw.read_pairs(DATA / "omniglot/pairs.csv")
    heading("fold", "promised FMR, 95% interval", "FMR", "FNMR", "Cllr", "min Cllr")
    for fold in np.unique(pairs.folds):
        named = np.isin(vectors.ids, np.concatenate([pairs.a[pairs.folds == fold], pairs.b[pairs.folds == fold]]))
        held = np.isin(vectors.identities, vectors.identities[named])
        model = sw.fit(vectors.features[~held], vectors.identities[~held], fmr=1e-3)
        X, identities = vectors.features[held], vectors.identities[held]
        a, b = np.triu_indices(len(X), 1)
        same, scores = identities[a] == identities[b], model.compare_all(X, X)[a, b]
        ratios = model.decision_rule.log_likelihood_ratios(scores)
        promised, found = model.operating_point.fmr, sw.metrics.rates_at(same, scores, model.threshold)
        costs = (f"{cost:.3f}" for cost in (sw.metrics.cllr(same, ratios), sw.metrics.min_cllr(same, scores)))
        row(fold, f"{promised.low:.3%} to {promised.high:.3%}", found.fmr, found.fnmr, *costs)


if __name__ == "__main__":
    warnings.simplefilter("ignore", sw.SamewiseWarning)
    parts = {part.__name__: part for part in (methods, auto, residual, threshold)}
    for asked in sys.argv[1:] or parts:
        parts[asked]()
