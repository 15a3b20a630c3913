"""Learners of a Mahalanobis matrix M, whose score is -(a - b)' M (a - b).

Throughout, S is the mean of (a - b)(a - b)' over the same pairs, and D is that mean over the different pairs.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any, Self, TypeVar

import numpy as np

from samewise.core.arrays import Floats
from samewise.core.errors import SamewiseError
from samewise.engine.runner import in_threads
from samewise.learners.base import EmbeddingLearner, check_learner
from samewise.learners.statistics import Statistics, statistics_of_labelled_rows
from samewise.learners.training.linalg import FLOAT64_TOLERANCE, eigh, never_zero, significant, support
from samewise.learners.training.scatter import PairScatter
from samewise.learners.training.training_set import TrainingSet
from samewise.prepare.named_labels import by_name
from samewise.scoring.heads import Distance
from samewise.scoring.scorer import Scorer
from samewise.scoring.steps import Affine, Select

AnyLearner = TypeVar("AnyLearner")


class MetricLearner(EmbeddingLearner):
    """A learner of a Mahalanobis matrix. Any of these can be the base learner of ECML."""

    def get_mahalanobis_matrix(self) -> Floats:
        """Return a copy of the learned (d, d) matrix M."""
        self._model()  # This refuses a learner that is not fitted.
        return self._matrix.copy()

    def block_metrics(self, data: TrainingSet, blocks: Sequence[slice]) -> list[Floats]:
        """Learn one matrix for each block of columns, as a stage of ECML needs."""
        data = data.in_memory()
        columns = np.arange(data.width)
        return [self._metric(data.mapped(Select(columns[block]))) for block in blocks]

    def _metric(self, data: TrainingSet) -> Floats:
        """Run the method itself, and return its (d, d) matrix M."""
        raise NotImplementedError

    def _scorer(self, data: TrainingSet) -> Scorer:
        return self._scorer_for(self._metric(data))

    def _scorer_for(self, matrix: Floats) -> Scorer:
        """Keep M = Q diag(w) Q', and return a scorer that maps x to x Q sqrt(|w|) and remembers the signs of w."""
        self._matrix = (matrix + matrix.T) / 2
        eigenvalues, eigenvectors = eigh(self._matrix)
        is_kept = significant(np.abs(eigenvalues), FLOAT64_TOLERANCE)
        largest_first = np.flatnonzero(is_kept)[::-1]
        eigenvalues = eigenvalues[largest_first]
        projection = Affine(eigenvectors[:, largest_first] * np.sqrt(np.abs(eigenvalues)))
        signs = np.where(eigenvalues < 0, -1.0, 1.0)
        return Scorer(len(matrix), (projection,), Distance(signs))


class ScatterLearner(MetricLearner):
    """A learner whose matrix is a closed form in S and D. It never sees a row, so it can also learn in parts."""

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add vectors to those of earlier calls of `partial_fit`, and learn from them all.

        An identity may span several calls. `fit` keeps no statistics, so the first call after it starts afresh.

        Parameters
        ----------
        X : array-like of shape (n, d)
            The new vectors.
        y : array-like of shape (n,)
            Their identities.

        Returns
        -------
        self
            The learner. It is fitted once it has seen both a same pair and a different pair.
        """
        rows = self._rows(X, reset=not hasattr(self, "n_features_in_"))
        statistics = statistics_of_labelled_rows(rows, by_name(self._required(y), X))
        if statistics is None:
            return self
        return self._add_statistics(statistics)

    def partial_fit_pairs(self, X: Any, pairs: Any, same: Any) -> Self:
        """Add pairs to those of earlier calls of `partial_fit_pairs`, and learn from them all.

        Parameters
        ----------
        X : array-like of shape (n, d)
            The vectors of the new pairs.
        pairs : array-like of shape (m, 2)
            The pairs, as row numbers of X.
        same : array-like of shape (m,)
            Whether each pair is of one identity.

        Returns
        -------
        self
            The learner. It is fitted once it has seen both a same pair and a different pair.
        """
        rows = self._rows(X, reset=not hasattr(self, "n_features_in_"))
        return self._add_statistics(Statistics.from_pairs(rows, pairs, same))

    def fit_statistics(self, statistics: Statistics) -> Self:
        """Learn from statistics alone, such as the sum of several sites' statistics.

        Parameters
        ----------
        statistics : Statistics
            What to learn from. Later calls of `partial_fit` add to it.

        Returns
        -------
        self
            The fitted learner.
        """
        if statistics.pair_scatter() is None:
            raise SamewiseError("these statistics lack same pairs or different ones; both kinds are needed")
        # One blank row tells scikit-learn the width of the vectors.
        self._rows(np.zeros((1, statistics.width)), reset=True)
        self._statistics: Statistics | None = None
        return self._add_statistics(statistics)

    def block_metrics(self, data: TrainingSet, blocks: Sequence[slice]) -> list[Floats]:
        """Learn one matrix for each block of columns, from a single pass over the data."""
        return list(in_threads(self._solve, data.scatters(blocks)))

    def _solve(self, scatter: PairScatter) -> Floats:
        """Return the method's (d, d) matrix M for the given S and D."""
        raise NotImplementedError

    def _metric(self, data: TrainingSet) -> Floats:
        self._statistics = None
        return self._solve(data.scatter())

    def _add_statistics(self, statistics: Statistics) -> Self:
        """Add to the statistics gathered so far, and learn from the sum if it has both kinds of pair."""
        check_learner(self)
        earlier = getattr(self, "_statistics", None)
        if earlier is not None:
            statistics = earlier + statistics
        elif hasattr(self, "model_"):
            # That model came from `fit`, so it has nothing to do with these statistics.
            del self.model_
        self._statistics = statistics
        scatter = statistics.pair_scatter()
        if scatter is None:
            return self
        return self._set_model(self._scorer_for(self._solve(scatter)))


def on_support(solve: Callable[[AnyLearner, PairScatter], Floats]) -> Callable[[AnyLearner, PairScatter], Floats]:
    """Decorate a `_solve` that inverts S, so that it works only within the directions in which the data varies.

    Otherwise a constant or repeated column would get the largest weight of all.
    """

    @wraps(solve)
    def solve_on_support(self: AnyLearner, scatter: PairScatter) -> Floats:
        basis = support(scatter.same + scatter.different, scatter.tolerance)
        projected = scatter.mapped(basis)
        same = never_zero(projected.same, projected.different, scatter.tolerance)
        matrix = solve(self, replace(projected, same=same))
        return basis @ matrix @ basis.T

    return solve_on_support
