"""Identifying, grouping and calibrating without labels: python benchmarks/gallery.py [identify|own|group|move]...

SAMEWISE_DATA names the folder of data sets. Each part prints one table of docs/background/search.md or
docs/background/grouping.md.
"""

import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
from accuracy import DATA, heading, row
from fields import load, pair_scores

import samewise as sw

SETS = ["lfw/mobilefacenet", "cfp/mobilefacenet", "omniglot/cnn", "fields/handwriting"]
SEEDS = range(30, 50)
ENROLLED, ASKED, AT_A_SITE = 3, 5, 3_000


def split(name, parts, seed):
    """The rows in a random order, with each one's identity, its part, and its turn within its identity."""
    (X, identities), rng = load(name), np.random.default_rng(seed)
    order = np.lexsort((rng.random(len(X)), identities))
    X, identities = X[order], identities[order]
    part = rng.permutation(identities.max() + 1)[identities] % parts
    return X, identities, part, np.arange(len(X)) - np.searchsorted(identities, identities)


def search_rates(name, seed):
    X, identities, part, turn = split(name, 3, seed)
    known = (part == 1) & (np.bincount(identities)[identities] > ENROLLED)
    enrolled = known & (turn < ENROLLED)
    asked = (part == 2) | (known & ~enrolled & (turn < ENROLLED + ASKED))
    with tempfile.TemporaryDirectory() as folder:
        gallery = sw.Gallery(Path(folder, "gallery"), sw.fit(X[part == 0], identities[part == 0]))
        gallery.enrol(identities[enrolled], X[enrolled])
        rates = gallery.identify(X[asked], identities=identities[asked]).rates
    return enrolled.sum() / ENROLLED, rates.fpir.value, rates.fnir.value, 1 - rates.rank_misses[0].value


def identify():
    heading("vectors", "identities enrolled", "FPIR", "its median", "its worst", "FNIR", "rank-1")
    for name in SETS:
        sizes, fpirs, fnirs, firsts = np.transpose([search_rates(name, seed) for seed in SEEDS])
        rates = fpirs.mean(), np.median(fpirs), fpirs.max(), fnirs.mean(), firsts.mean()
        row(name, f"{sizes.mean():.0f}", *(f"{rate:.1%}" for rate in rates))


def own():
    """A search of 15 of the 20 products that have gallery photos, by a model that was fitted on those very photos."""
    X, products = load("fields/groceries")
    in_gallery = np.load(DATA / "fields/groceries.npz")["part"] == "gallery"
    heading("method", "found", "FPIR")
    for method in ("auto", "ridge-plda"):
        rates = []
        for seed in range(30, 60):
            known = np.random.default_rng(seed).permutation(np.unique(products[in_gallery]))[:15]
            mine = in_gallery & np.isin(products, known)
            model = sw.fit(X[mine], products[mine], method=method)
            labels = {"gallery_identities": products[mine], "query_identities": products[~mine]}
            measured = sw.search(model, X[mine], X[~mine], fpir=0.2, **labels).rates
            rates.append([1 - measured.fnir.value, measured.fpir.value])
        row(method, *(f"{rate:.1%}" for rate in np.mean(rates, axis=0)))


def group():
    heading("vectors", "rows", "identities", "groups", "precision", "recall", "F")
    for name in SETS:
        X, identities, part, _ = split(name, 3, SEEDS[0])
        found = sw.group(sw.fit(X[part > 0], identities[part > 0]), X[part == 0], identities[part == 0])
        counts = len(found.labels), len(set(identities[part == 0])), found.labels.max() + 1
        shares = found.precision, found.recall, 2 / (1 / found.precision + 1 / found.recall)
        row(name, *(f"{count:,}" for count in counts), *(f"{share:.3f}" for share in shares))


def move():
    populations = {"LFW": load(SETS[0]), "CFP": load(SETS[1])}
    X, identities = load("fields/handwriting")
    domains = np.load(DATA / "fields/handwriting.npz")["domain"]
    populations |= {name.upper(): (X[domains == name], identities[domains == name]) for name in ("csafe", "cvl")}
    heading("fitted on", "used on", "as fitted", "calibrated without labels")
    for home, away in [("LFW", "CFP"), ("CFP", "LFW"), ("CSAFE", "CVL"), ("CVL", "CSAFE")]:
        (X, identities), rng = populations[away], np.random.default_rng(SEEDS[0])
        seen = rng.permutation(identities.max() + 1)[identities] % 2 == 0
        pile, test = (rng.permutation(np.flatnonzero(side))[:AT_A_SITE] for side in (seen, ~seen))
        model = sw.fit(*populations[home], fmr=1e-3)
        thresholds = model.threshold, sw.calibrate(model, X[pile], unlabelled=True, fmr=1e-3).threshold
        same, scores = pair_scores(model, X[test], identities[test])
        row(home, away, *(f"{np.mean(scores[~same] >= threshold) / 1e-3:.2f}x" for threshold in thresholds))


if __name__ == "__main__":
    warnings.simplefilter("ignore", sw.SamewiseWarning)
    for asked in sys.argv[1:] or ["identify", "own", "group", "move"]:
        {"identify": identify, "own": own, "group": group, "move": move}[asked]()
