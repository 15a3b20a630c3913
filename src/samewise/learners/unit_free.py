"""Mahalanobis learners whose result does not depend on the columns' units."""

from dataclasses import replace

import numpy as np

from samewise.core.arrays import Floats
from samewise.core.command import option
from samewise.core.diagnostics import note, warn
from samewise.core.errors import SamewiseError
from samewise.engine.resources import check_memory
from samewise.learners.base import check_integer
from samewise.learners.metric import MetricLearner
from samewise.learners.training.linalg import fix_signs, generalized_eigh, never_zero, shrink, support
from samewise.learners.training.scatter import PairScatter
from samewise.learners.training.training_set import TrainingSet
from samewise.scoring.heads import Distance
from samewise.scoring.scorer import Scorer
from samewise.scoring.steps import Affine

CENTRING_ROWS = 256
"""The columns are centred on the mean of this many rows. A distance ignores the centre, which only limits rounding."""

MIN_MARGIN = 0.05
"""The least margin in `column_weights`, however many identities there are. A column that tells nothing by itself may
still cancel the noise in another, so none may be lost."""

DIFFERENT_SHARE = 0.1
"""The share of D that is added to S wherever S sets a scale. It keeps a direction in which the training identities
happen not to vary from outweighing all the others."""


class UnitFreeLearner(MetricLearner):
    """A learner that rescales each column, learns a factor L of M = L L' there, and folds the scales back into L.

    Whatever a method's paper calls Euclidean, such as a prior, a ridge or the nearest neighbours, is Euclidean after
    that rescaling.
    """

    n_components: int | None = None
    """The most columns that L may have. Only some learners take it as a parameter."""

    depends_on_units = False

    _needs_identities = False
    """Whether it cannot learn from pairs, and so takes the connected groups of the same pairs for identities."""

    _n_square_matrices = 32
    """About how many (d, d) matrices it holds at once, for the check of memory."""

    def _check(self) -> None:
        if self.n_components is not None:
            check_integer("n_components", self.n_components, 1)

    def _factor(self, data: TrainingSet) -> Floats:
        """Run the method on rescaled, centred rows. Return its (d, k) factor L, the most discriminant column first."""
        raise NotImplementedError

    def _metric(self, data: TrainingSet) -> Floats:
        factor = self._factor_in_original_units(data)
        return factor @ factor.T

    def _scorer(self, data: TrainingSet) -> Scorer:
        if self._takes_groups_for_identities(data):
            n_groups = np.count_nonzero(np.bincount(data.identities) > 1)
            note(
                "groups-as-identities",
                f"{type(self).__name__} needs identities, "
                f"so it takes the {n_groups:,} connected groups of the same pairs as such",
            )
        # L is kept as it is. An eigendecomposition of M would lose the columns whose units are by far the largest.
        factor = self._factor_in_original_units(data)
        self._matrix = factor @ factor.T
        return Scorer(data.width, (Affine(factor),), Distance(np.ones(factor.shape[1])))

    def _takes_groups_for_identities(self, data: TrainingSet) -> bool:
        return self._needs_identities and data.given_identities is None

    def _factor_in_original_units(self, data: TrainingSet) -> Floats:
        """Check the data, rescale its columns, run the method, and return L for the columns as they were given."""
        method = type(self).__name__
        if self.n_components is not None and self.n_components > data.width:
            raise SamewiseError(f"n_components must be at most the width, {data.width:,}, not {self.n_components:,}")
        n_bytes = self._n_square_matrices * 8 * data.width**2
        check_memory(n_bytes, f"{method} on vectors of width {data.width:,}", f"use {option('pca')}")
        if self._takes_groups_for_identities(data):
            _check_groups(data, method)
        scaling = column_scaling(data)
        return scaling.matrix @ self._factor(data.mapped(scaling))


def _check_groups(data: TrainingSet, method: str) -> None:
    """Refuse pairs whose connected groups give no impostors, or no identity with two rows."""
    n_groups = data.identities.max() + 1
    if n_groups == 1:
        raise SamewiseError(f"the same pairs link every row into one identity, so {method} has no impostor; use itml")
    if n_groups == len(data):
        raise SamewiseError("each same pair names one row twice, so nothing shows how one identity varies")


def column_scaling(data: TrainingSet) -> Affine:
    """Return the step that centres the columns, drops the constant ones, and takes the units out of the rest."""
    scatter = data.scatter()
    centre = data.sample_rows(CENTRING_ROWS).mean(axis=0, dtype=np.float64)
    same = np.diag(scatter.same).clip(0)
    different = np.diag(scatter.different).clip(0)
    # A column is constant if its rows differ by no more than a few roundings of its mean.
    rounding_error = 4 * np.finfo(data.view.dtype).eps * centre
    varying = np.flatnonzero(same + different > rounding_error**2)
    if len(varying) == 0:
        return Affine(np.zeros((data.width, 1)), centre)
    matrix = np.zeros((data.width, len(varying)))
    matrix[varying, np.arange(len(varying))] = column_weights(same[varying], different[varying], data.n_identities)
    return Affine(matrix, centre)


def column_weights(same: Floats, different: Floats, n_identities: int) -> Floats:
    """Return a factor for each of d columns, from the (d,) diagonals of S and D.

    Each column is divided by its spread within an identity, and weighted by the evidence that it tells identities
    apart::

        (b^2 + margin) / sqrt(S + DIFFERENT_SHARE * D),    b = max(1 - S / D, 0),    margin = 2 / sqrt(k - 1)

    Here b is the share of the column's variance that lies between identities. The square keeps hundreds of weak
    principal components from drowning the few strong ones. The margin is the relative standard error of a ratio of two
    variances, each from k samples, where k is the number of identities. Few identities differ in few directions, but
    new ones will differ in others. So the fewer they are, the nearer the weights come to being equal.
    """
    share_between = np.maximum(different - same, 0) / np.maximum(different, same)
    standard_error = 2 / np.sqrt(max(n_identities - 1, 1))
    margin = max(standard_error, MIN_MARGIN)
    spread_within = np.sqrt(same + DIFFERENT_SHARE * different)
    return (share_between**2 + margin) / spread_within


def discriminants(scatter: PairScatter, shrinkage: float) -> tuple[Floats, Floats]:
    """Return Fisher's discriminants, within the directions in which the rows vary.

    Returns
    -------
    ratios : ndarray of shape (k,)
        The generalised eigenvalues w, descending.
    directions : ndarray of shape (d, k)
        The matrix V with V' D V = diag(w) and V' S V = I, where S has been shrunk towards a multiple of I.
    """
    basis = support(scatter.same + scatter.different, scatter.tolerance)
    projected = _without_rounding_noise(scatter).mapped(basis)
    same = never_zero(projected.same, projected.different, scatter.tolerance)
    same = shrink(same, shrinkage)
    ratios, directions = generalized_eigh(projected.different, same, scatter.tolerance)
    n_dropped = len(same) - len(ratios)
    if n_dropped > 0:
        warn(
            "directions-dropped",
            f"no identity varies along {n_dropped:,} of the {len(same):,} directions, so they are left out, "
            "though they may be the most telling; raise shrinkage",
            is_personal=False,
        )
    return ratios[::-1], fix_signs(basis @ directions[:, ::-1])


def _without_rounding_noise(scatter: PairScatter) -> PairScatter:
    """Set S to exactly zero for the columns that vary within no identity. Whitening would amplify their rounding."""
    varies = np.diag(scatter.same) > scatter.tolerance * np.diag(scatter.different)
    return replace(scatter, same=scatter.same * np.outer(varies, varies))
