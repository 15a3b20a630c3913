"""The ECSL paper's experiments."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import samewise as sw
from benchmarks.papers import published
from benchmarks.papers.page import Claim, Experiment, Plots, beside, panels, table, verdicts
from benchmarks.papers.splits import Run, Size, Split, folds_of, run, sample, vectors

DISTANCES = ("mahalanobis", "cosine", 0.5, 1, 1.5, 2)
TRAINING_SIZES = (50, 100, 200, 500, 1_000, 2_000, 5_400)
N_OBJECTS = 14
KERNEL_FOLDS = 3


@dataclass(frozen=True, eq=False)
class Faces:
    name: str
    stands_for: str
    width: int
    folds: Sequence[Split]

    def runs(self, method: str, **parameters: Any) -> list[Run]:
        return [run(fold, method, self.width, **parameters) for fold in self.folds]

    def eer(self, method: str, **parameters: Any) -> float:
        return float(np.mean([each.eer for each in self.runs(method, **parameters)]))

    def draw_roc(self, axis: Any, label: str, method: str, **parameters: Any) -> None:
        runs = self.runs(method, **parameters)
        same, scores = np.concatenate([r.test.same for r in runs]), np.concatenate([r.scores for r in runs])
        fmr, fnmr, _ = sw.metrics.roc(same, scores)
        axis.plot(fmr, 1 - fnmr, linewidth=1.2, label=label)


def ecsl_section(size: Size, plots: Plots) -> Iterator[str]:
    def faces(name: str, stands_for: str, file: str, pair_list: str, width: int) -> Faces:
        width = min(width, size.widest)
        return Faces(name, stands_for, width, folds_of(file, pair_list, width, size.folds))

    sets = [
        faces("LFW, LBP", "LFW-SIFT", "lfw/lbp.npz", "lfw/pairs.txt", 100),
        faces("LFW, Fisher", "LFW-Attr", "lfw/fisher.npz", "lfw/pairs.txt", 65),
        faces("CFP, MobileFaceNet", "PubFig", "cfp/mobilefacenet.npz", "cfp/pairs.csv", 65),
    ]
    experiments = [comparison(sets, size, plots), formats(sets, plots), small_sets(sets[0], plots), kernel(sets[0])]
    yield f"""\
## ECSL

The paper trains a support vector machine (SVM) on features of a pair, and adds standard distances to those features.
`ecsl` is the whole method. `svm` leaves out the distances, and `distance-svm` sees only the distances.

Three sets of faces stand in for the paper's three. Each is reduced to the PCA width of the set that it stands for, and
is trained on the pairs of its own list. The list is divided into folds. Each fold is tested after training on the
others, and a figure is the mean of {size.folds} folds.

The paper also uses {N_OBJECTS} toy cars. In their place, we use {size.object_sets} sets of {N_OBJECTS} Omniglot \
characters at width 50, in two ways:

- *Unseen* trains on seven characters and tests on the other seven, and then swaps them.
- *Seen* splits the pairs at random into five folds, so the test characters also occur in training. This is
  `evaluate(seen_identities=True)`."""
    yield "### The ECSL paper's claims"
    yield verdicts(claim for _, claims in experiments for claim in claims)
    yield from (block for blocks, _ in experiments for block in blocks)


def objects(size: Size, seen: bool) -> Mapping[str, float]:
    """Each method's EER on a few characters that are neighbours in their alphabet."""
    omniglot, eers = vectors("omniglot/cnn.npz"), []
    names = np.unique(omniglot.identities)
    for start in np.arange(size.object_sets) * len(names) // size.object_sets:
        chosen = names[start : start + N_OBJECTS]
        rows = np.flatnonzero(np.isin(omniglot.identities, chosen))
        identities = omniglot.identities[rows]
        groups = [sample(identities, group, 10_000) for group in ([chosen] if seen else np.split(chosen, 2))]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "the test pairs are of identities seen", sw.SamewiseWarning)
            evaluation = sw.evaluate(
                omniglot.features[rows],
                pairs=np.concatenate([group.index for group in groups]),
                same=np.concatenate([group.same for group in groups]),
                folds=np.repeat(np.arange(len(groups)), [len(group) for group in groups]),
                methods=list(published.ECSL),
                pca=min(50, size.widest),
                seen_identities=seen,
                fmr=0.1,
            )
        eers.append([100 * result.eer for result in evaluation.results])
    return dict(zip(published.ECSL, np.mean(eers, axis=0), strict=True))


def comparison(sets: Sequence[Faces], size: Size, plots: Plots) -> Experiment:
    on_faces = [{method: faces.eer(method) for method in published.ECSL} for faces in sets]
    unseen, seen = objects(size, seen=False), objects(size, seen=True)
    columns = [*on_faces, unseen, seen]
    ours = [*(faces.name for faces in sets), "characters, unseen", "characters, seen"]
    theirs = [*(faces.stands_for for faces in sets), "ToyCars", "ToyCars*"]
    rows = []
    for method, figures in published.ECSL.items():
        printed = [100 * (1 - figures[published.ECSL_DATA.index(name)]) for name in theirs]
        rows.append([f"`{method}`", *map(beside, (column[method] for column in columns), printed)])
    axes = panels(*(faces.name for faces in sets), x="FMR", y="1 - FNMR")
    for axis, faces in zip(axes, sets, strict=True):
        for method in ("ecsl", "kissme", "itml", "svm", "mahalanobis", "euclidean"):
            faces.draw_roc(axis, method, method)

    def versus(among: Sequence[Mapping[str, float]], method: str, *others: str) -> list[tuple[float, float]]:
        others = others or tuple(other for other in published.ECSL if other != method)
        return [(column[method], min(column[other] for other in others)) for column in among]

    heading = ["method", *(f"{one} ({other})".replace("*", r"\*") for one, other in zip(ours, theirs, strict=True))]
    blocks = [
        "### Table 2 and its ROC curves",
        "Each heading names our data, and then the paper's in brackets. The paper's table 2 gives 1 - EER, with its\n"
        "folds pooled. We have converted those figures to EERs.",
        table(heading, rows),
        "A ROC curve shows every threshold at once. It plots the share of same pairs that are accepted (1 - FNMR)\n"
        "against the share of different pairs that are accepted (FMR).",
        plots.save(axes, "roc", "ROC curves"),
    ]
    return blocks, [
        Claim("The distances improve the SVM: ECSL beats `svm`", versus(columns, "ecsl", "svm")),
        Claim("Faces: ECSL is the best method", versus(on_faces, "ecsl")),
        Claim("KISSME beats ITML, LDML and LMNN", versus(columns, "kissme", "itml", "ldml", "lmnn")),
        Claim("Unseen objects: KISSME beats ECSL", versus([unseen], "kissme", "ecsl")),
        Claim("Seen objects: ECSL is the best method", versus([seen], "ecsl")),
        Claim("Seen objects are easier than unseen ones", [(seen[method], unseen[method]) for method in seen]),
    ]


def formats(sets: Sequence[Faces], plots: Plots) -> Experiment:
    def across(method: str, **parameters: Any) -> np.ndarray:
        return np.array([faces.eer(method, **parameters) for faces in sets])

    with warnings.catch_warnings():  # At chance, some folds are bound to be on the wrong side of it.
        warnings.filterwarnings("ignore", "the scores seem to run the wrong way", sw.SamewiseWarning)
        parts = {part: across("svm", parts=part) for part in ("concatenation", "difference", "product")}
    labels = [name if isinstance(name, str) else f"Minkowski {name}" for name in DISTANCES]
    alone = [across("distance-svm", distances=name) for name in DISTANCES]
    together, best = across("distance-svm"), np.min(alone, axis=0)
    rows = [*parts.items(), *zip(labels, alone, strict=True), ("all six distances (`distance-svm`)", together)]
    axes = panels(*(faces.name for faces in sets), x="FMR", y="1 - FNMR")
    for axis, faces in zip(axes, sets, strict=True):
        faces.draw_roc(axis, "ecsl", "ecsl")
        faces.draw_roc(axis, "distance-svm", "distance-svm")
        for label, name in zip(labels, DISTANCES, strict=True):
            faces.draw_roc(axis, label, "distance-svm", distances=name)
    blocks = [
        "### Input formats and single distances",
        "Here the SVM gets one kind of feature at a time. The concatenation of the two vectors does about as well as\n"
        "chance. A linear function of it has the form f(a) + g(b), which cannot compare a with b.",
        table(
            ["the linear SVM sees only", *(faces.name for faces in sets)],
            [[label, *(f"{eer:.1f}" for eer in eers)] for label, eers in rows],
        ),
        plots.save(axes, "distances", "ROC curves of ECSL and of each distance alone"),
    ]

    def cases(low: np.ndarray, high: np.ndarray) -> list[tuple[float, float]]:
        return list(zip(low, high, strict=True))

    return blocks, [
        Claim("Difference and product beat the concatenation", cases(across("svm"), parts["concatenation"])),
        Claim("ECSL beats every single distance", cases(across("ecsl"), best)),
        Claim("The best distance is within a point of an SVM on all six", cases(best, together), margin=1),
    ]


def small_sets(faces: Faces, plots: Plots) -> Experiment:
    axes, eers = panels(faces.name, x="training pairs", y="EER, %"), {}
    for method in ("ecsl", "svm", "distance-svm", "kissme", "euclidean"):
        eers[method] = [
            np.mean([run(fold.with_pairs(count), method, faces.width).eer for fold in faces.folds])
            for count in TRAINING_SIZES
        ]
        axes[0].semilogx(TRAINING_SIZES, eers[method], ".-", label=method)
    few = [place for place, count in enumerate(TRAINING_SIZES) if count <= 500]
    blocks = [
        "### Small training sets",
        "The paper leaves small training sets to future work. Here each method gets only some of the training pairs,\n"
        "but the PCA is still fitted on all of the fold's training rows. With 200 pairs, there are as many same\n"
        "pairs as columns. That is where inverting the covariance of the same pairs is least stable.",
        plots.save(axes, "small-sets", "EER by the number of training pairs"),
    ]
    cases = [(eers["ecsl"][place], eers["svm"][place]) for place in few]
    return blocks, [Claim("Conjecture: the distances also help with 500 pairs or fewer", cases)]


def kernel(faces: Faces) -> Experiment:
    folds = faces.folds[:KERNEL_FOLDS]
    cases = [(run(f, "ecsl", faces.width, classifier="rbf").eer, run(f, "ecsl", faces.width).eer) for f in folds]
    return [], [Claim(f"Conjecture: an RBF kernel beats the linear SVM ({faces.name}, first folds)", cases)]
