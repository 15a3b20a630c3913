"""Cross-view quadratic discriminant analysis (XQDA)."""

import numpy as np

from samewise.core.arrays import Floats
from samewise.learners.base import check_number
from samewise.learners.metric import ScatterLearner, on_support
from samewise.learners.training.linalg import generalized_eigh, with_ridge
from samewise.learners.training.scatter import PairScatter


class XQDA(ScatterLearner):
    """KISSME within the directions in which different pairs vary more than same pairs (Liao and others, 2015).

    Parameters
    ----------
    ridge : float, default 0.001
        What is added to the diagonal of the same pairs' scatter S, as a share of its mean eigenvalue.
    """

    def __init__(self, ridge: float = 1e-3) -> None:
        self.ridge = ridge

    def _check(self) -> None:
        check_number("ridge", self.ridge, 0)

    @on_support
    def _solve(self, scatter: PairScatter) -> Floats:
        ratios, directions = discriminant_directions(scatter, self.ridge)
        # Along each direction S is 1 and D is the ratio, so KISSME's inv(S) - inv(D) is 1 - 1 / ratio.
        # If no ratio exceeds 1, the single direction that is left keeps a weight of 1.
        weights = np.ones_like(ratios)
        separates = ratios > 1
        weights[separates] = 1 - 1 / ratios[separates]
        return (directions * weights) @ directions.T


def discriminant_directions(scatter: PairScatter, ridge: float) -> tuple[Floats, Floats]:
    """Solve D v = w (S + ridge) v, and keep the solutions with w > 1, or else the one with the largest w.

    Returns
    -------
    ratios : ndarray of shape (k,)
        The generalised eigenvalues w, ascending.
    directions : ndarray of shape (d, k)
        The vectors v, scaled so that v' (S + ridge) v = 1.
    """
    same = with_ridge(scatter.same, ridge)
    ratios, directions = generalized_eigh(scatter.different, same, scatter.tolerance)
    n_kept = max(int((ratios > 1).sum()), 1)
    return ratios[-n_kept:], directions[:, -n_kept:]
