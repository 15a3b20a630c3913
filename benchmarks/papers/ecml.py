"""The ECML paper's experiments."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from matplotlib import colormaps
from sklearn.manifold import TSNE
from sklearn.metrics import silhouette_score

import samewise as sw
from benchmarks.papers import published
from benchmarks.papers.page import Claim, Experiment, Plots, beside, panels, table, verdicts
from benchmarks.papers.published import CNN_WIDTHS, FISHER_WIDTHS
from benchmarks.papers.splits import Run, Size, Split, listed, projected, run, sample, vectors

STRENGTHS = [tenths / 10 for tenths in range(13)]
TRAINING_SIZES = (500, 1_000, 2_000, 5_000, 10_000, 20_000)


@dataclass(frozen=True, eq=False)
class Protocol:
    name: str
    split: Split
    size: Size
    widths: Sequence[int]
    theirs: Mapping[str, Sequence[float | None]]

    def run(self, method: str, width: int, **parameters: Any) -> Run:
        """One run, of the first shuffle if the method has any."""
        return self.runs(method, width, 1, **parameters)[0]

    def runs(self, method: str, width: int, count: int | None = None, **parameters: Any) -> list[Run]:
        seeds = [{"random_state": seed} for seed in range(count or self.size.shuffles)]
        width = min(width, self.size.widest)
        return [run(self.split, method, width, **parameters, **s) for s in (seeds if method[:3] == "ec-" else [{}])]

    def eer(self, method: str, width: int, **parameters: Any) -> float:
        return float(np.mean([each.eer for each in self.runs(method, width, **parameters)]))

    def versus(self, method: str, *others: str) -> list[tuple[float, float]]:
        """At each width, the method's EER and the best of the others'."""
        return [(self.eer(method, width), min(self.eer(other, width) for other in others)) for width in self.widths]

    def with_pairs(self, count: int) -> "Protocol":
        return Protocol(self.name, self.split.with_pairs(count), self.size, self.widths, self.theirs)


def protocols(size: Size) -> tuple[Protocol, Protocol, Protocol]:
    name = "omniglot/cnn.npz"
    (pairs, folds), identities = listed(name, "omniglot/pairs.csv"), vectors(name).identities
    test = pairs[folds == folds.min()]
    rows = np.flatnonzero(~np.isin(identities, identities[test.rows]))
    train = sample(identities, np.random.default_rng(0).permutation(np.unique(identities[rows]))[:300], 6_000)
    small, large = projected(name, 640, train, test), projected(name, 640, train, test, rows)

    name, identities = "lfw/fisher.npz", vectors("lfw/fisher.npz").identities
    held = np.unique(identities[listed(name, "lfw/pairsDevTest.txt")[0].rows])
    train, test = sample(identities, np.setdiff1d(identities, held), 20_000), sample(identities, held, 10_000)
    fisher = projected(name, 320, train, test, np.flatnonzero(~np.isin(identities, held)))
    return (
        Protocol("small", small, size, CNN_WIDTHS, published.SMALL),
        Protocol("large", large, size, CNN_WIDTHS, published.LARGE),
        Protocol("Fisher", fisher, size, FISHER_WIDTHS, published.FISHER),
    )


def ecml_section(size: Size, plots: Plots) -> Iterator[str]:
    small, large, fisher = protocols(size)
    experiments = [
        by_width(small, large, fisher),
        stages_and_shuffles(small, large),
        strengths(small, large, plots),
        fit_by_size(fisher, plots),
        divergences(fisher, plots),
        maps(large, fisher, plots),
        times(small),
    ]
    yield f"""\
## ECML

The paper tests its learner, RMML, and its ensemble cascade on CNN vectors and Fisher vectors of MS-Celeb-1M faces. The
prefix `ec-` marks a learner inside the ensemble cascade. The prefix `c-` marks the plain cascade, which does not split
the columns into groups.

The three protocols below stand in for the paper's. As in the paper, each has one split into training and test
identities. The ensemble cascade shuffles the columns at random, so an `ec-` figure is the mean of {size.shuffles} \
shuffles.

Our CNN was trained on other alphabets, and is tested on the first of Omniglot's five folds (test sets). Its layer has
640 columns, but they vary in only {large.split.X.shape[1]} directions. **Below, width 640 means all of those \
directions.**"""
    rows = []
    for protocol, data in zip((small, large, fisher), ("Omniglot, CNN", "Omniglot, CNN", "LFW, Fisher"), strict=True):
        split = protocol.split
        known = split.train.rows if split.labelled_rows is None else split.labelled_rows
        given = f"{len(split.train):,} pairs" if split.labelled_rows is None else f"{len(known):,} labelled rows"
        count = len(np.unique(split.identities[known]))
        rows.append([protocol.name, data, f"{given} of {count:,} identities", f"{len(split.test):,} pairs"])
    yield table(["protocol", "vectors", "training", "test"], rows, align="---")
    yield "### The ECML paper's claims"
    yield verdicts(claim for _, claims in experiments for claim in claims)
    yield from (block for blocks, _ in experiments for block in blocks)


def by_width(small: Protocol, large: Protocol, fisher: Protocol) -> Experiment:
    blocks = [
        "### Methods by PCA width",
        "Each table is one protocol, and each column is one width. Where no figure is in brackets, the paper's\n"
        "EC-KISSME failed to invert a matrix. Samewise avoids that in two ways. It shrinks the matrices before it\n"
        "inverts them, and it drops the directions that a stage has flattened.",
    ]
    for protocol in (small, large, fisher):
        rows = [
            [f"`{method}`", *(beside(protocol.eer(method, w), t) for w, t in zip(protocol.widths, theirs, strict=True))]
            for method, theirs in protocol.theirs.items()
        ]
        blocks.append(table([protocol.name, *protocol.widths], rows))

    def cnn(*methods: str) -> list[tuple[float, float]]:
        return small.versus(*methods) + large.versus(*methods)

    single = [method for method in large.theirs if "-" not in method]
    others = [method for method in fisher.theirs if method != "ec-xqda"]
    ensemble = [(p.eer("ec-rmml", w), p.eer("c-rmml", w)) for p, w in product((small, large), CNN_WIDTHS[:-1])]
    return blocks, [
        Claim("CNN: EC-RMML beats RMML", cnn("ec-rmml", "rmml")),
        Claim(
            "CNN: EC-RMML beats every method without a cascade",
            small.versus("ec-rmml", *single, "itml", "ldml", "lmnn") + large.versus("ec-rmml", *single),
        ),
        Claim("CNN: RMML beats KISSME", cnn("rmml", "kissme")),
        Claim("CNN: ECML also improves KISSME and XQDA", cnn("ec-kissme", "kissme") + cnn("ec-xqda", "xqda")),
        Claim("CNN: the plain cascade beats RMML", cnn("c-rmml", "rmml")),
        Claim("CNN: above width 40, the ensemble beats the plain cascade", ensemble),
        Claim("Fisher: KISSME beats RMML", fisher.versus("kissme", "rmml")),
        Claim("Fisher: EC-RMML beats RMML", fisher.versus("ec-rmml", "rmml")),
        Claim("Fisher: EC-XQDA is the best method", fisher.versus("ec-xqda", *others)),
    ]


def stages_and_shuffles(small: Protocol, large: Protocol) -> Experiment:
    rows, best = [], []
    for protocol in (small, large):
        eers = [protocol.eer("ec-rmml", 640, **{"n_stages": n} if n != 3 else {}) for n in range(1, 6)]
        rows.append([protocol.name, *map(beside, eers, published.STAGES[protocol.name])])
        best.append((eers.pop(2), min(eers)))
    spreads = [float(np.std([each.eer for each in large.runs("ec-rmml", width)], ddof=1)) for width in CNN_WIDTHS]
    blocks = [
        "### Stages and shuffles",
        "The first table varies the number of stages in the cascade. The second gives the standard deviation of the\n"
        "EER over the shuffles, in percentage points.",
        table(["`ec-rmml` at width 640, by stages", *range(1, 6)], rows),
        table(
            ["`ec-rmml`, large, by width", *CNN_WIDTHS],
            [["standard deviation", *(beside(*both, 2) for both in zip(spreads, published.SPREAD, strict=True))]],
        ),
    ]
    return blocks, [
        Claim("Three stages are best", best),
        Claim(
            "The shuffle moves the EER by less than a point", [(spread, 1) for spread in spreads], "standard deviation"
        ),
    ]


def strengths(small: Protocol, large: Protocol, plots: Plots) -> Experiment:
    axes, claims = panels("rmml, width 640", "ec-rmml, width 640, one shuffle", x="strength", y="EER, %"), []
    for axis, (method, chosen) in zip(axes, (("rmml", 0.5), ("ec-rmml", 0.1)), strict=True):
        cases = []
        for protocol in (small, large):
            eers = [protocol.run(method, 640, strength=strength).eer for strength in STRENGTHS]
            axis.plot(STRENGTHS, eers, ".-", label=protocol.name)
            cases.append((eers[STRENGTHS.index(chosen)], min(eers)))
        text = f"Strength {chosen} is within half a point of the best for {method.upper()}"
        claims.append(Claim(text, cases, margin=0.5))
    blocks = [
        "### Strength",
        "RMML's `strength` is the paper's λ. It says how far the metric departs from the Euclidean distance. The\n"
        "paper uses 0.5 for RMML alone, and 0.1 inside a cascade.",
        plots.save(axes, "strength", "EER by RMML's strength"),
    ]
    return blocks, claims


def fit_by_size(fisher: Protocol, plots: Plots) -> Experiment:
    axes = panels("XQDA, Fisher, width 80", "RMML, Fisher, width 80", x="training pairs", y="EER, %")
    train, test = {}, {}
    for axis, base in zip(axes, ("xqda", "rmml"), strict=True):
        for colour, method in (("C0", base), ("C1", f"ec-{base}")):
            runs = [fisher.with_pairs(count).run(method, 80) for count in TRAINING_SIZES]
            train[method], test[method] = np.array([(r.on_training_pairs().eer, r.eer) for r in runs]).T
            axis.semilogx(TRAINING_SIZES, test[method], ".-", color=colour, label=f"{method}, test")
            axis.semilogx(TRAINING_SIZES, train[method], ".--", color=colour, label=f"{method}, training")
    gaps = np.column_stack([test[method] - train[method] for method in ("ec-xqda", "xqda")])
    fits = np.column_stack([np.concatenate([train[method], test[method]]) for method in ("ec-rmml", "rmml")])
    blocks = [
        "### Training against test error",
        "The dashed lines are the EER on the training pairs, and the solid lines are the EER on the test pairs. A\n"
        "wide gap between the two means that the method overfits.",
        plots.save(axes, "fit", "Training and test EER by training size"),
    ]
    return blocks, [
        Claim("ECML narrows XQDA's gap between training and test error", gaps.tolist(), "gap"),
        Claim("ECML lowers both RMML's training error and its test error", fits.tolist()),
    ]


def divergences(fisher: Protocol, plots: Plots) -> Experiment:
    rows, on_test = [], {}
    for method, theirs in published.DIVERGENCE.items():
        tested = fisher.run(method, 320)
        ours = [sw.metrics.kl_divergence(r.test.same, r.scores) for r in (tested.on_training_pairs(), tested)]
        rows.append([f"`{method}`", *(beside(*both, 2) for both in zip(ours, theirs, strict=True))])
        on_test[method] = ours[1]
    shown = ("euclidean", "xqda", "c-xqda")
    axes = panels(*shown, x="squared distance", y="training pairs")
    for axis, method in zip(axes, shown, strict=True):
        trained = fisher.run(method, 320).on_training_pairs()
        bins = np.linspace(0, np.percentile(-trained.scores, 99.9), 60)
        for label, kind in (("same", trained.test.same), ("different", ~trained.test.same)):
            axis.hist(-trained.scores[kind], bins, alpha=0.6, label=label)
    blocks = [
        "### K-L divergence and histograms",
        "The Kullback-Leibler (K-L) divergence measures how far apart the scores of same and different pairs lie, so\n"
        "higher is better. The paper does not define its divergence. Ours is KL(same || different) in nats, over\n"
        "smoothed histograms of the scores with shared bins. The table is for the Fisher protocol at width 320, with\n"
        "one shuffle.",
        table(["method", "training", "test"], rows),
        plots.save(axes, "histograms", "Distances of same and different pairs"),
    ]
    return blocks, [
        Claim(text, [(on_test[f"ec-{m}"], on_test[prefix + m]) for m in ("xqda", "rmml")], "K-L", higher_is_better=True)
        for text, prefix in (
            ("ECML raises the test divergence of XQDA and RMML", ""),
            ("The ensemble raises that divergence more than the plain cascade does", "c-"),
        )
    ]


def maps(large: Protocol, fisher: Protocol, plots: Plots) -> Experiment:
    def draw(axis: Any, points: np.ndarray, colours: np.ndarray) -> None:
        axis.scatter(*TSNE(random_state=0, max_iter=500).fit_transform(points).T, s=7, c=colours, linewidths=0)
        axis.set(xticks=[], yticks=[])

    split, trained = large.split, large.run("ec-rmml", 640)
    rows = np.flatnonzero(np.isin(split.identities, np.unique(split.identities[split.test.rows])[:15]))
    labels = np.unique(split.identities[rows], return_inverse=True)[1]
    before, after = trained.X[rows], trained.learner.transform(trained.X[rows])
    vector_axes = panels("15 unseen characters, as given", "after ec-rmml")
    for axis, points in zip(vector_axes, (before, after), strict=True):
        draw(axis, points, colormaps["tab20"](labels))

    gap_axes, departures = panels("differences, CNN", "differences, Fisher"), []
    for axis, protocol in zip(gap_axes, (large, fisher), strict=True):
        X, test = protocol.split.X, protocol.split.test
        gaps = X[test.index[:, 0]] - X[test.index[:, 1]]
        shown = np.random.default_rng(0).permutation(len(test))[: protocol.size.points]
        draw(axis, gaps[shown], np.where(test.same[shown], "C0", "C1"))
        departures.append(abs(kurtosis(gaps[~test.same, :40]) - 1))
    blocks = [
        "### t-SNE",
        "t-SNE draws vectors in two dimensions, and keeps neighbours together. In the first plot, each colour is one\n"
        "identity. The verdict on it uses the silhouette score, which is higher if the identities lie further apart.",
        plots.save(vector_axes, "tsne-vectors", "Vectors before and after EC-RMML, coloured by identity"),
        "The second plot shows the difference a - b of each pair. Same pairs are blue, and different pairs are\n"
        "orange. The verdict on Gaussian differences uses Mardia's kurtosis of the different pairs at width 40. Its\n"
        "figure is the share by which that kurtosis departs from a Gaussian's.",
        plots.save(gap_axes, "tsne-differences", "Differences of same and different pairs"),
    ]
    silhouettes = silhouette_score(after, labels), silhouette_score(before, labels)
    return blocks, [
        Claim("EC-RMML sets identities further apart", [silhouettes], "silhouette", higher_is_better=True),
        Claim(
            "The differences of Fisher vectors are nearer to Gaussian than those of CNN vectors",
            [(departures[1], departures[0])],
            "kurtosis",
        ),
    ]


def kurtosis(gaps: np.ndarray) -> float:
    """Mardia's, about the origin, over its value for a Gaussian."""
    count, width = gaps.shape
    squares = np.sum(gaps @ np.linalg.inv(gaps.T @ gaps / count) * gaps, axis=1)
    return float(np.mean(squares**2)) / (width * (width + 2))


def times(small: Protocol) -> Experiment:
    seconds = {method: small.run(method, 640).seconds for method in published.SECONDS}
    blocks = [
        "### Running times",
        "These are the CPU seconds that training takes on the small protocol, whose training rows have a rank of "
        f"{small.run('rmml', 640).X.shape[1]}.\n"
        "The paper's times are for width 640, in MATLAB on a 2 GHz Xeon.",
        table(["method", "seconds"], [[f"`{m}`", beside(s, published.SECONDS[m], 2)] for m, s in seconds.items()]),
    ]
    cases = [(seconds["ec-rmml"], seconds[method]) for method in ("itml", "ldml", "lmnn")]
    return blocks, [Claim("EC-RMML trains faster than the iterative learners", cases, "seconds")]
