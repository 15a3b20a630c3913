"""PLDA on the columns of a table together with the features of a radial basis function (RBF) kernel."""

from typing import Any

import numpy as np
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist

from samewise.core.arrays import Floats
from samewise.core.sampling import turns
from samewise.engine.devices import sum_by
from samewise.engine.step import Step
from samewise.learners.base import EmbeddingLearner, check_integer, draw_seed
from samewise.learners.probabilistic.plda import covariances, likelihood_ratio
from samewise.learners.probabilistic.ridge_plda import LengthNormalised
from samewise.learners.training.column_steps import evening_warp
from samewise.learners.training.linalg import eigh, generalized_eigh, shrink, significant, whitener, with_ridge
from samewise.learners.training.training_set import TrainingSet
from samewise.scoring.heads import Distance
from samewise.scoring.scorer import Scorer
from samewise.scoring.steps import Affine
from samewise.scoring.table_steps import Kernel

# Halving or doubling any of the next five moves the EER by about 3% or less, so `auto` tunes none. Grouping is more
# sensitive: on handwriting, a wider kernel with a larger ridge loses 0.015 of BCubed F.
GAMMA = 1.0
"""The kernel is exp(-GAMMA d / median(d)), where d is the squared distance from a row to a landmark."""

METRIC_SHRINKAGE = 0.2
"""The least shrinkage of the within-identity covariance under which that distance is measured."""

RIDGE = 0.15
"""The least ridge on PLDA's within-identity covariance, as a share of its mean variance."""

BETWEEN = 0.7
"""The factor on the between-identity covariance, as in `RidgePLDA`."""

PRIOR_IDENTITIES_PER_COLUMN = 0.3
"""With this many identities a column, the between-identity covariance is shrunk halfway to a multiple of I. Few
identities span few directions, but new ones will differ in all."""

SCARCITY_WEIGHT = 3
"""How fast the distance's shrinkage grows towards 1 as the same pairs get scarce for the width."""

MAX_POOLED_IDENTITIES = 300
MAX_ROWS_PER_MEAN = 20
"""The landmarks are mixed from the means of up to so many identities, each of up to so many rows. These limits keep
the cost of the landmarks independent of the size of the data."""

LANDMARKS_PER_IDENTITY = 2
"""A mixture says less than an identity's own mean would. Twice as many make up for that, and more add nothing."""

IDENTITIES_PER_LANDMARK = 12
"""A landmark mixes so many neighbours. Such mixtures follow the shape of the data, which mixtures of all would blur."""

MAX_IDENTITY_WEIGHT = 1 / 3
"""The most that one identity weighs in a landmark, so that no landmark stands for an identity. If there are only two
identities, each weighs a half."""

ROWS_FOR_MEDIAN = 300
"""The median distance is taken over so many rows. It need only be rough, as the EER is insensitive to `GAMMA`."""

KERNEL_TOLERANCE = 1e-5
"""Weaker directions of the landmarks' kernel matrix are dropped, since they would amplify float32's rounding."""


class KernelPLDA(EmbeddingLearner):
    """PLDA for tables of measurements, which one linear map does not suit.

    Each column is evened out towards normal scores, so neither its units nor its skew matter. Beside the columns, PLDA
    sees how near the row lies to some landmarks, as the Nyström features of an RBF kernel. So it can learn that
    agreeing on a rare value means more than agreeing on a common one, and that noise differs from place to place.
    The steps are::

        even out each column -> whiten within identities -> kernel features, beside the columns -> PLDA

    The kernel is exp(-d / median(d)), where d is the squared whitened distance from a row to a landmark. The score is
    PLDA's log-likelihood ratio. The kernel's width and the regularisation follow from the data, so neither needs
    tuning. This is the method "kernel-plda", which `Auto` tries on narrow data.

    Parameters
    ----------
    landmarks : int, default 300
        The most landmarks to use. They are saved in the model, so each is a random mixture of several training
        identities' means, and stands for none of them. There are at most two for each identity. Fewer make a smaller
        model, which scores more quickly.
    random_state : int, RandomState or None, default 0
        The seed for the landmarks.

    Attributes
    ----------
    model_ : Model
        The fitted model. It scores pairs, but has no threshold. For a model with one, pass this learner to
        `samewise.fit` as the method.
    rank_ : int
        The number of directions that the model compares, and of columns that `transform` gives. It can exceed the
        width of the vectors, since each landmark adds a feature.

    See Also
    --------
    PLDA, RidgePLDA : The linear models, which suit embeddings.

    Examples
    --------
    These measurements are skewed, and in unlike units. The first 60 identities train, and the other 40 test.

    >>> import numpy as np
    >>> import samewise as sw
    >>> rng = np.random.default_rng(0)
    >>> identities = np.repeat(np.arange(100), 5)
    >>> logarithms = rng.normal(scale=2, size=(100, 3))[identities] + rng.normal(scale=0.3, size=(500, 3))
    >>> X = np.exp(logarithms) * [0.01, 1, 100]
    >>> kernel = sw.KernelPLDA().fit(X[:300], identities[:300])
    >>> linear = sw.PLDA().fit(X[:300], identities[:300])
    >>> kernel.score(X[300:], identities[300:]) > 0.9 > linear.score(X[300:], identities[300:])
    True
    """

    depends_on_units = False

    def __init__(self, landmarks: int = 300, random_state: Any = 0) -> None:
        self.landmarks = landmarks
        self.random_state = random_state

    def _check(self) -> None:
        check_integer("landmarks", self.landmarks, 1)

    def _scorer(self, data: TrainingSet) -> Scorer:
        width = data.width
        # The fewer degrees of freedom the within-identity covariance has for its width, the more it is regularised.
        scarcity = width / max(len(data) - data.n_identities, 1)
        prior_identities = PRIOR_IDENTITIES_PER_COLUMN * width
        between_shrinkage = prior_identities / (prior_identities + data.n_identities)

        warp = evening_warp(data.sample_rows())
        data = data.mapped(warp).in_memory()
        expansion = self._expansion(data, scarcity)
        data = data.mapped(*expansion).in_memory()
        balance = _balancing_step(data, width)
        scorer = _regularised_plda(data.mapped(balance), RIDGE + scarcity, between_shrinkage)
        return scorer.after(width, warp, *expansion, balance)

    def _expansion(self, data: TrainingSet, scarcity: float) -> tuple[Step, ...]:
        """Return the steps that give the kernel's features, followed by the whitened columns."""
        extra_shrinkage = SCARCITY_WEIGHT * scarcity
        shrinkage = (METRIC_SHRINKAGE + extra_shrinkage) / (1 + extra_shrinkage)
        whitening = whitener(shrink(covariances(data).within, shrinkage), data.tolerance)
        landmarks = self._draw_landmarks(data, whitening)

        # Scaling the rows and the landmarks sets the kernel's width, by the median heuristic.
        sample = data.sample_rows(ROWS_FOR_MEDIAN) @ whitening
        median = np.median(_squared_distances(sample, landmarks))
        scale = np.sqrt(GAMMA / median) if median > 0 else 1.0

        kernel_matrix = np.exp(-_squared_distances(landmarks, landmarks) * scale**2)
        to_features = block_diag(_nystrom_map(kernel_matrix), np.eye(whitening.shape[1]))
        return Affine(whitening * scale), Kernel(landmarks * scale, pooled=True), Affine(to_features)

    def _draw_landmarks(self, data: TrainingSet, whitening: Floats) -> Floats:
        """Return the (m, k) landmarks, in the coordinates that the (d, k) whitening gives."""
        rng = np.random.default_rng(draw_seed(self.random_state))
        means = _identity_means(data, rng) @ whitening
        # From pairs, the nearest groups may all be parts of one identity, so every group goes into each landmark.
        n_mixed = len(means)
        if data.given_identities is not None:
            n_mixed = min(IDENTITIES_PER_LANDMARK, len(means))
        return mixing_weights(means, n_mixed, self.landmarks, rng) @ means


def mixing_weights(means: Floats, n_mixed: int, max_landmarks: int, rng: np.random.Generator) -> Floats:
    """Return the (m, n) weights of n identities' (n, d) means in each of m landmarks. Each row adds up to 1.

    A landmark mixes the k = `n_mixed` means that are nearest to one of them. Its weights are 1/k + z/sqrt(k), for
    centred normal z, so it is a draw from the Gaussian that has the mean and covariance of those k. It is then moved
    towards their centre, until no weight exceeds `MAX_IDENTITY_WEIGHT`. That keeps any one identity's vector out of the
    model file. Weights may be negative.
    """
    n_identities = len(means)
    equal_weight = 1 / n_mixed
    if equal_weight >= MAX_IDENTITY_WEIGHT:
        # With so few identities, the only landmark is their common mean.
        return np.full((1, n_identities), 1 / n_identities)

    n_landmarks = min(max_landmarks, LANDMARKS_PER_IDENTITY * n_identities)
    deviations = rng.normal(size=(n_landmarks, n_mixed)) / np.sqrt(n_mixed)
    deviations -= deviations.mean(axis=1, keepdims=True)
    largest = np.abs(deviations).max(axis=1, keepdims=True)
    allowed = MAX_IDENTITY_WEIGHT - equal_weight
    deviations *= np.minimum(1, allowed / largest)

    neighbours = np.argsort(cdist(means, means), axis=1)[:, :n_mixed]
    central_identities = np.arange(n_landmarks) % n_identities
    weights = np.zeros((n_landmarks, n_identities))
    np.put_along_axis(weights, neighbours[central_identities], equal_weight + deviations, axis=1)
    return weights


def _identity_means(data: TrainingSet, rng: np.random.Generator) -> Floats:
    """Return the (n, d) means of some random identities, each over a few of its rows."""
    rank_of_row = rng.permutation(data.n_identities)[data.identities]
    is_of_chosen_identity = rank_of_row < MAX_POOLED_IDENTITIES
    is_chosen_in_identity = turns(data.identities, rng) < MAX_ROWS_PER_MEAN
    chosen = np.flatnonzero(is_of_chosen_identity & is_chosen_in_identity)

    rows = data.view.subset(chosen).rows().astype(np.float64)
    owners = rank_of_row[chosen]
    counts = np.bincount(owners)
    return sum_by(rows, owners, len(counts)) / counts[:, None]


def _squared_distances(a: Floats, b: Floats) -> Floats:
    """Return the squared Euclidean distance from every row of a to every row of b."""
    return -Distance(np.ones(a.shape[1])).crossed(a, b)


def _nystrom_map(kernel_matrix: Floats) -> Floats:
    """Return Q diag(w)^(-1/2), where the landmarks' (m, m) kernel matrix is Q diag(w) Q'.

    It maps a row's m kernel values to features whose inner products approximate the kernel.
    """
    values, vectors = eigh(kernel_matrix)
    keep = significant(values, KERNEL_TOLERANCE)
    return vectors[:, keep] / np.sqrt(values[keep])


def _balancing_step(data: TrainingSet, n_columns: int) -> Affine:
    """Return the step that centres, and gives the last `n_columns` as much variance as the features before them."""
    variances = np.diag(data.covariance())
    feature_variance = variances[:-n_columns].sum()
    column_variance = variances[-n_columns:].sum()
    scales = np.ones(data.width)
    if column_variance > 0:
        scales[-n_columns:] = np.sqrt(feature_variance / column_variance)
    return Affine(np.diag(scales), data.moments().mean)


def _regularised_plda(data: TrainingSet, ridge: float, between_shrinkage: float) -> Scorer:
    """Fit PLDA to centred rows, with an even ridge on the within-identity covariance and a shrunk one between."""
    # Up to its scale, a matrix with this shrinkage is the matrix with that ridge.
    normalised = LengthNormalised.of(data, length_power=1.0, shrinkage=ridge / (1 + ridge))
    within = with_ridge(normalised.within, ridge)
    between = shrink(normalised.total - normalised.within, between_shrinkage)
    variances, directions = generalized_eigh(between, within, data.tolerance)
    scorer = likelihood_ratio(BETWEEN * variances, normalised.cholesky.T @ directions, normalised.mean)
    return scorer.after(data.width, *normalised.steps)
