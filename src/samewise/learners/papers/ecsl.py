"""Enriched classification similarity learning (ECSL)."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.svm import SVC, SVR

from samewise.core.arrays import OVERFLOW, Floats, Ints, as_array
from samewise.core.command import option, track
from samewise.core.diagnostics import warn
from samewise.core.errors import SamewiseError
from samewise.core.pairs import as_pairs
from samewise.engine.devices import like
from samewise.engine.resources import check_memory
from samewise.engine.runner import CHUNK_VALUES, consecutive, in_threads, spans, split_evenly
from samewise.learners.base import Learner, check_choice, check_integer, check_number, draw_seed
from samewise.learners.iterative.lbfgs import warn_unless_converged
from samewise.learners.papers.ecsl_classifiers import as_decision
from samewise.learners.papers.linear_svm import linear_svm, ridge
from samewise.learners.training.linalg import shrink, whitener
from samewise.learners.training.scatter import PairScatter
from samewise.learners.training.training_set import TrainingSet
from samewise.scoring.pair_classifier import PARTS, Classifier, Decision, Linear, PairFeatures
from samewise.scoring.scorer import Scorer

SLOW_KERNEL_PAIRS = 20_000
"""Beyond this many pairs a kernel SVM takes long enough that the user should be told why."""

MAHALANOBIS_SHRINKAGE = 1e-3
"""The shrinkage of the Mahalanobis feature. It is the default of the `Mahalanobis` learner, so that the two agree."""

SVR_EPSILON = 0.1
"""A regression SVM ignores errors below this many standard deviations of the grades. It is scikit-learn's default."""


class ECSL(Learner):
    """A classifier on features of the pair, enriched with distances (López-Iñesta and others, 2015).

    Parameters
    ----------
    parts : sequence of str, default ("difference", "product")
        Any of "difference" (|a - b|), "product" (a * b) and "concatenation" (a, then b), or "none".
    distances : sequence of str or float, default ("mahalanobis", "cosine", 0.5, 1, 1.5, 2)
        Any of "mahalanobis", "cosine" and orders p of Minkowski distances, or "none".
    blocks : int or sequence of int, default 1
        The distances are taken within each block of columns. Give a count of equal blocks, or their widths.
    classifier : {"linear", "rbf"} or estimator, default "linear"
        The kind of SVM, or any scikit-learn classifier or regressor.
    C : float, default 1
        The cost of a margin error to either SVM.
    gamma : float, optional
        The RBF kernel's gamma. The default is 1 over the number of pair features, which are standardised.
    max_pairs : int, default 50,000
        How many pairs to sample, if given identities.
    random_state : int, RandomState or None, default 0
        The seed of that sample.

    Attributes
    ----------
    n_iter_ : int
        How many iterations the solver of the linear SVM took. With any other classifier, or with grades, it is 1.
    converged_ : bool
        Whether that solver converged. With any other classifier, or with grades, it is True.
    """

    def __init__(
        self,
        *,
        parts: Any = ("difference", "product"),
        distances: Any = ("mahalanobis", "cosine", 0.5, 1, 1.5, 2),
        blocks: int | tuple[int, ...] = 1,
        classifier: Any = "linear",
        C: float = 1.0,
        gamma: float | None = None,
        max_pairs: int = 50_000,
        random_state: Any = 0,
    ) -> None:
        self.parts = parts
        self.distances = distances
        self.blocks = blocks
        self.classifier = classifier
        self.C = C
        self.gamma = gamma
        self.max_pairs = max_pairs
        self.random_state = random_state

    def fit_graded(self, X: Any, pairs: Any, grades: Any) -> Self:
        """Learn by regression from how alike some pairs are. Scores are then in the units of the grades.

        The pairs that are graded above the mean stand in for the same pairs of the Mahalanobis distance.

        Parameters
        ----------
        X : array-like of shape (n, d)
            The vectors.
        pairs : array-like of shape (m, 2)
            The pairs, as row numbers of X.
        grades : array-like of shape (m,)
            How alike each pair is. A higher grade means more alike.

        Returns
        -------
        self
            The fitted learner.
        """
        rows = self._rows(X, reset=True)
        pair_rows = as_pairs(pairs, len(rows))
        grades = _checked_grades(grades, len(pair_rows))
        data = TrainingSet.from_pairs(rows, pair_rows, grades > grades.mean())
        return self._set_model(self._train(data, grades))

    def _check(self) -> None:
        check_number("C", self.C, 1e-9)
        check_integer("max_pairs", self.max_pairs, 2)
        if self.gamma is not None:
            check_number("gamma", self.gamma, 1e-12)
        if not hasattr(self.classifier, "get_params"):
            check_choice("classifier, unless a scikit-learn estimator,", self.classifier, "linear", "rbf")
        parts = _as_tuple(self.parts)
        distances = _as_tuple(self.distances)
        for part in parts:
            check_choice("each of parts", part, *PARTS)
        for distance in distances:
            _check_distance(distance)
        if not parts and not distances:
            raise SamewiseError("ECSL has nothing to classify: give it at least one part or one distance")
        for block in _as_tuple(self.blocks):
            check_integer("blocks, or the width of each,", block, 1)

    def _scorer(self, data: TrainingSet) -> Scorer:
        return self._train(data, grades=None)

    def _train(self, data: TrainingSet, grades: Floats | None) -> Scorer:
        """Build the table of pair features, and fit the classifier to the pairs' labels or to their grades."""
        features = self._features(data)
        pairs, is_same = data.labelled_pairs(self.max_pairs, draw_seed(self.random_state))
        targets = is_same if grades is None else grades
        if not features.symmetric:
            # The order within a pair means nothing, so the classifier is shown both orders.
            pairs = np.concatenate([pairs, pairs[:, ::-1]])
            targets = np.tile(targets, 2)
        table = standardised_table(features, data.rows(), pairs)

        self.n_iter_ = 1
        self.converged_ = True
        if self.classifier != "linear":
            decision = self._fit_estimator(table.values, targets)
        elif grades is None:
            decision = self._fit_linear_svm(table.values, targets)
        else:
            decision = self._fit_ridge(table.values, targets)
        return Scorer(data.width, (), Classifier(features, table.mean, table.scale, decision))

    def _features(self, data: TrainingSet) -> PairFeatures:
        """Return the pair features, with a whitening matrix for each block's Mahalanobis distance."""
        distances = tuple(_normalised_distance(distance) for distance in _as_tuple(self.distances))
        block_widths = _block_widths(self.blocks, data.width)
        whiteners: tuple[Floats, ...] = ()
        if "mahalanobis" in distances:
            scatters = data.scatters(consecutive(block_widths))
            whiteners = tuple(_block_whitener(scatter, data.tolerance) for scatter in scatters)
        return PairFeatures(_as_tuple(self.parts), distances, block_widths, whiteners)

    def _fit_linear_svm(self, table: Floats, is_same: Floats) -> Decision:
        minimum = linear_svm(table, is_same, self.C)
        self.n_iter_ = minimum.n_iter
        self.converged_ = minimum.converged
        warn_unless_converged(minimum, "the linear SVM", "lower C")
        return Linear(minimum.point[:-1], float(minimum.point[-1]))

    def _fit_ridge(self, table: Floats, grades: Floats) -> Decision:
        mean_grade = grades.mean()
        weights = ridge(table, grades - mean_grade, self.C, np.arange(len(table)))
        return Linear(weights[:-1], float(weights[-1] + mean_grade))

    def _fit_estimator(self, table: Floats, targets: Floats) -> Decision:
        """Fit a kernel SVM, or the user's own estimator, to boolean labels or to grades."""
        if self.classifier == "rbf":
            estimator = self._kernel_svm(targets)
        else:
            estimator = clone(self.classifier)
        if targets.dtype == bool:
            targets = targets.astype(np.int64)
        elif is_classifier(estimator):
            raise SamewiseError(f"grades need a regressor, but {type(estimator).__name__} is a classifier")
        estimator.fit(table, targets)
        return as_decision(estimator, table)

    def _kernel_svm(self, targets: Floats) -> SVC | SVR:
        if len(targets) > SLOW_KERNEL_PAIRS:
            warn(
                "slow-kernel-svm",
                f"a kernel SVM's time grows with the square of its {len(targets):,} pairs; give or sample fewer",
            )
        gamma = self.gamma or "auto"
        if targets.dtype == bool:
            return SVC(gamma=gamma, C=self.C)
        # Scaling both parameters keeps the fit independent of the grades' units.
        spread = targets.std()
        return SVR(gamma=gamma, C=self.C * spread, epsilon=SVR_EPSILON * spread)


class StandardisedTable(NamedTuple):
    """The (m, f) standardised features of m pairs, with the (f,) mean and scale that were taken out of them."""

    values: Floats
    mean: Floats
    scale: Floats


def standardised_table(features: PairFeatures, rows: Floats, pairs: Ints) -> StandardisedTable:
    """Compute the pairs' features, and give each column zero mean and unit variance. The table is never copied."""
    job = f"holding {features.width:,} features of {len(pairs):,} pairs"
    check_memory(len(pairs) * features.width * rows.itemsize, job, f"use fewer pairs or {option('pca')}")
    table = np.empty((len(pairs), features.width), rows.dtype)
    # Computing the features takes several temporary arrays, so a part is a fraction of a usual chunk.
    parts = spans(len(pairs), CHUNK_VALUES // 8 // max(features.width, rows.shape[1]))

    def fill_and_sum(part: slice) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            table[part] = features(rows[pairs[part, 0]], rows[pairs[part, 1]])
            return table[part].sum(axis=0, dtype=np.float64)

    sums = track(in_threads(fill_and_sum, parts), "Pair features", len(parts))
    mean = np.asarray(sum(sums)) / len(pairs)
    if not np.isfinite(mean).all():
        raise SamewiseError(OVERFLOW)

    def centre_and_sum_squares(part: slice) -> Floats:
        table[part] -= like(mean, table)
        return np.square(table[part], dtype=np.float64).sum(axis=0)

    scale = np.sqrt(sum(in_threads(centre_and_sum_squares, parts)) / len(pairs))
    # A column that varies only by rounding is divided by its size instead, which leaves it at about zero.
    is_constant = scale <= 16 * np.finfo(table.dtype).eps * np.abs(mean)
    sizes = np.where(mean == 0, 1, np.abs(mean))
    scale[is_constant] = sizes[is_constant]
    table /= like(scale, table)
    return StandardisedTable(table, mean, scale)


def _block_whitener(scatter: PairScatter, tolerance: float) -> Floats:
    """Return the matrix that whitens one block's same pairs."""
    covariance = scatter.same
    if np.trace(scatter.same) <= scatter.tolerance * np.trace(scatter.different):
        # The same pairs are exact copies here, so all that is known is how the other pairs differ.
        covariance = scatter.different
    return whitener(shrink(covariance, MAHALANOBIS_SHRINKAGE), tolerance)


def _checked_grades(grades: Any, n_pairs: int) -> Floats:
    values = as_array(grades)
    is_numeric = values.dtype.kind in "biuf"
    if values.shape != (n_pairs,) or not is_numeric or not np.isfinite(values).all():
        raise SamewiseError(f"grades must be one finite number for each of the {n_pairs:,} pairs")
    if len(np.unique(values)) < 2:
        raise SamewiseError("the grades are all equal, so nothing shows what is more alike")
    return values.astype(np.float64)


def _check_distance(distance: Any) -> None:
    if not isinstance(distance, str):
        check_number("the order of a Minkowski distance", distance, 0.1, 10)
    elif distance not in ("mahalanobis", "cosine"):
        raise SamewiseError(f'no distance is called "{distance}"; use mahalanobis, cosine or a Minkowski order')


def _normalised_distance(distance: Any) -> str | float:
    """Return a distance's name, or its Minkowski order as a plain float, which a model file can hold."""
    if isinstance(distance, str):
        return distance
    return float(distance)


def _as_tuple(value: Any) -> tuple[Any, ...]:
    """Return no value, one or several as a tuple. A command line cannot tell one value from a list of one."""
    if isinstance(value, list | tuple | np.ndarray):
        return tuple(value)
    if value in (None, "", "none"):
        return ()
    return (value,)


def _block_widths(blocks: Any, width: int) -> tuple[int, ...]:
    """Return the width of each block, given either their count or the widths themselves."""
    if isinstance(blocks, list | tuple | np.ndarray):
        if sum(blocks) != width:
            raise SamewiseError(f"the blocks' widths add up to {sum(blocks)}, but the vectors have width {width}")
        return tuple(int(block) for block in blocks)
    check_integer("blocks", blocks, 1, width)
    return tuple(block.stop - block.start for block in split_evenly(width, blocks))
