"""Sparse compositional metric learning (SCML)."""

import math
from functools import partial
from typing import Any

import numpy as np
from scipy.optimize import Bounds, minimize

from samewise.core.arrays import Floats, Ints
from samewise.core.command import track
from samewise.core.errors import SamewiseError
from samewise.learners.base import check_integer, check_number, draw_seed
from samewise.learners.iterative.comparisons import Comparisons, TripletLearner
from samewise.learners.iterative.descent import IterativeLearner, euclidean_prior, principal_factor
from samewise.learners.iterative.lbfgs import Minimum, Objective
from samewise.learners.iterative.pair_loss import PairLoss
from samewise.learners.nearest import nearest_impostors, nearest_mates, rows_in_memory, rows_with_a_mate
from samewise.learners.training.linalg import FLOAT64_TOLERANCE, significant
from samewise.learners.training.scatter import PairScatter
from samewise.learners.training.training_set import TrainingSet
from samewise.learners.unit_free import DIFFERENT_SHARE, discriminants

MAX_ANCHORS = 4_096
"""Given identities, at most this many rows make triplets, and at most this many are searched for their impostors. The
search then takes the same time however large the data is."""

REGION_TRIPLETS = 8_192
"""The regions are drawn from a sample of this many triplets, which bounds their cost in the same way."""

REGION_SHARE = 0.25
"""A region holds this share of the sampled triplets, and gives this share of its discriminants. Smaller regions are
more local, and noisier."""

SHRINKAGE = 0.1
"""A region has few rows for its width, so its S is drawn this far towards the whole data's, and towards a multiple of
I."""


class SCML(TripletLearner, IterativeLearner):
    """A matrix M = sum of w b b' over fixed directions b, of which few have a weight w > 0 (Shi and others, 2014).

    The loss is the mean over triplets (a, near, far) of hinge(1 + d(a, near) - d(a, far)), times the number of rows,
    plus an L1 penalty on w. Each b has unit length, so that penalty is the trace of M. The directions are the columns,
    and Fisher's discriminants of all the triplets and of those in some regions. Given pairs, the identities are the
    connected groups of the same pairs.

    Parameters
    ----------
    sparsity : float, default 1
        The weight of the L1 penalty.
    n_regions : int, default 8
        How many regions give directions of their own.
    n_neighbors, n_impostors : int, default 3 and 10
        Given identities, a row makes a triplet with each of this many nearest rows of its identity and each of this
        many nearest rows of other identities.
    max_iter : int, default 500
        The most steps of the descent.
    tol : float, default 1e-5
        Stop when a step gains less than this share of the objective.
    random_state : int, RandomState or None, default 0
        The seed of the sampling.
    """

    _needs_identities = True

    def __init__(
        self,
        sparsity: float = 1.0,
        *,
        n_regions: int = 8,
        n_neighbors: int = 3,
        n_impostors: int = 10,
        max_iter: int = 500,
        tol: float = 1e-5,
        random_state: Any = 0,
    ) -> None:
        self.sparsity = sparsity
        self.n_regions = n_regions
        self.n_neighbors = n_neighbors
        self.n_impostors = n_impostors
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def _check(self) -> None:
        super()._check()
        check_number("sparsity", self.sparsity, 0)
        check_integer("n_regions", self.n_regions, 0, 1_000)
        check_integer("n_neighbors", self.n_neighbors, 1)
        check_integer("n_impostors", self.n_impostors, 1)

    def _takes_groups_for_identities(self, data: TrainingSet) -> bool:
        return super()._takes_groups_for_identities(data) and not isinstance(data, Comparisons)

    def _factor(self, data: TrainingSet) -> Floats:
        rows = rows_in_memory(data, "SCML")
        scatter = data.scatter()
        rng = np.random.default_rng(draw_seed(self.random_state))
        triplets = self._triplets(data, rows, rng)
        basis = local_directions(rows, triplets, scatter, self.n_regions, rng)
        # After this scaling, weights of 1 let the squared distances of different pairs spread by about the margin.
        basis *= np.sqrt(euclidean_prior(scatter.mapped(_narrow_factor(basis))))

        objective = composition_loss(rows, triplets, basis, self.sparsity / euclidean_prior(scatter))
        minimum = _minimize_nonnegative(objective, basis.shape[1], self.max_iter, self.tol)
        self._record_convergence(minimum, "raise max_iter or sparsity")
        weights = minimum.point
        if not weights.any():
            raise _no_weight_error(rows, triplets, basis)
        return principal_factor(_narrow_factor(basis * np.sqrt(weights)), scatter)

    def _triplets(self, data: TrainingSet, rows: Floats, rng: np.random.Generator) -> Ints:
        """Return (m, 3) row numbers, which are an anchor, a near row and a far row."""
        if isinstance(data, Comparisons):
            pairs, _ = data.labelled_pairs(0, None)
            anchors, near, _, far = pairs.reshape(-1, 4).T
            return np.column_stack([anchors, near, far])

        targets = nearest_mates(data, rows, self.n_neighbors)
        anchors = rng.permutation(rows_with_a_mate(targets))[:MAX_ANCHORS]
        # Every identity gives one candidate before any gives a second, so a rare identity is not missed.
        candidates = data.shuffled_across_identities(rng)[:MAX_ANCHORS]
        impostors = nearest_impostors(data, rows, anchors, candidates, self.n_impostors)

        # Combine each anchor with each of its targets and each of its impostors.
        columns = np.broadcast_arrays(anchors[:, None, None], targets[anchors, :, None], impostors[:, None, :])
        triplets = np.stack(columns, axis=-1).reshape(-1, 3)
        # An anchor's own number marks a neighbour that it lacks.
        is_complete = (triplets[:, :1] != triplets[:, 1:]).all(axis=1)
        return triplets[is_complete]


def local_directions(
    rows: Floats, triplets: Ints, whole: PairScatter, n_regions: int, rng: np.random.Generator
) -> Floats:
    """Return (d, k) directions, which are the columns, the discriminants of all the data, and some of each region.

    A region holds the triplets whose anchors lie nearest to a random anchor. Each direction is scaled so that the same
    pairs spread by about 1 along it. The loss then curves about equally in all the weights.
    """
    width = rows.shape[1]
    _, whole_directions = discriminants(whole, SHRINKAGE)
    directions = [np.eye(width), whole_directions]

    sample = rng.permutation(triplets)[:REGION_TRIPLETS]
    anchors, near, far = rows[sample.T].astype(np.float64)
    region_size = math.ceil(len(sample) * REGION_SHARE)
    for centre in anchors[:n_regions]:
        # Rounding to float32 keeps tied distances tied, whatever the columns' units.
        distances = np.square(anchors - centre).sum(axis=1).astype(np.float32)
        region = np.argsort(distances, kind="stable")[:region_size]
        same = _mean_outer_product(anchors[region] - near[region])
        different = _mean_outer_product(anchors[region] - far[region])
        local = PairScatter(same + SHRINKAGE * whole.same, different, whole.tolerance)
        _, region_directions = discriminants(local, SHRINKAGE)
        directions.append(region_directions[:, : math.ceil(width * REGION_SHARE)])

    basis = np.hstack(directions)
    variances = _quadratic_forms(whole.same + DIFFERENT_SHARE * whole.different, basis)
    return basis / np.sqrt(np.where(variances > 0, variances, 1))


def composition_loss(rows: Floats, triplets: Ints, basis: Floats, penalty: float) -> Objective:
    """Return the hinges plus `penalty` times tr M, as an objective in the (k,) weights of a (d, k) basis.

    Triplets share pairs, so each distinct pair is measured only once.
    """
    n_rows = len(rows)
    near_and_far_pairs = np.sort(triplets[:, [[0, 1], [0, 2]]], axis=2)  # The shape is (m, 2 pairs, 2 rows).
    pair_codes = near_and_far_pairs[..., 0] * n_rows + near_and_far_pairs[..., 1]
    distinct_codes, positions = np.unique(pair_codes, return_inverse=True)
    distinct_pairs = np.column_stack(np.divmod(distinct_codes, n_rows))
    near, far = positions.reshape(-1, 2).T
    hinges = partial(_hinges, near=near, far=far, weight=n_rows / len(triplets))
    loss = PairLoss(rows, distinct_pairs, hinges)
    costs = penalty * np.square(basis).sum(axis=0)

    def objective(weights: Floats) -> tuple[float, Floats]:
        factor = _narrow_factor(basis * np.sqrt(weights))
        value, gradient_in_matrix = loss.with_gradient_in_matrix(factor)
        gradient = _quadratic_forms(gradient_in_matrix, basis)
        return value + float(costs @ weights), gradient + costs

    return objective


def _hinges(distances: Floats, near: Ints, far: Ints, weight: float) -> tuple[float, Floats]:
    """Return the weighted sum of the triplets' hinges, and its derivative in each squared distance.

    `near` and `far` give the positions of each triplet's two pairs. As in LMNN, the hinge's corner is rounded. With
    e = 1/2 + its argument, and its slope s = clip(e, 0, 1), it is s (e - s / 2).
    """
    excess = 1.5 + distances[near] - distances[far]
    slopes = excess.clip(0, 1)
    value = float(slopes @ (excess - slopes / 2))
    derivatives = np.bincount(near, slopes, len(distances)) - np.bincount(far, slopes, len(distances))
    return weight * value, weight * derivatives


def _no_weight_error(rows: Floats, triplets: Ints, basis: Floats) -> SamewiseError:
    """Explain why every weight is zero. The penalty is to blame only if some direction would lessen the hinges."""
    unpenalised = composition_loss(rows, triplets, basis, penalty=0)
    _, gradient = unpenalised(np.zeros(basis.shape[1]))
    if gradient.min() < 0:
        cure = "lower sparsity"
    else:
        cure = "along each, the triplets' far rows lie nearest, so use itml or lsml"
    return SamewiseError(f"SCML gave no direction any weight, so all its scores would be equal; {cure}")


def _minimize_nonnegative(objective: Objective, size: int, max_iter: int, tol: float) -> Minimum:
    """Descend from weights of 1. This uses SciPy's L-BFGS, since only its bounds give exact zeros."""
    progress = track(range(max_iter), "SCML")
    result = minimize(
        lambda weights: objective(weights.clip(0)),  # Rounding can overshoot a bound.
        np.ones(size),
        method="L-BFGS-B",
        jac=True,
        bounds=Bounds(0, np.inf),
        callback=lambda _: next(progress, None),
        options={"maxiter": max_iter, "maxfun": np.inf, "ftol": tol, "gtol": 0},
    )
    return Minimum(result.x.clip(0), result.nit, converged=result.nit < max_iter)


def _narrow_factor(factor: Floats) -> Floats:
    """Return a factor of the same L L' that has no more columns than its rank."""
    eigenvalues, eigenvectors = np.linalg.eigh(factor @ factor.T)
    is_kept = significant(eigenvalues, FLOAT64_TOLERANCE)
    return eigenvectors[:, is_kept] * np.sqrt(eigenvalues[is_kept].clip(0))


def _mean_outer_product(differences: Floats) -> Floats:
    return differences.T @ differences / len(differences)


def _quadratic_forms(matrix: Floats, basis: Floats) -> Floats:
    """Return b' A b for each column b of the basis."""
    return np.einsum("ij,ij->j", basis, matrix @ basis)
