"""Compressing an average of models, so that its score is a narrow inner product.

The members of an average are nearly alike, so their mapped columns are highly correlated. The cross term of the score
is therefore projected on its leading principal directions. Each sample's bias stays exact, because it is worked out
once for each sample and takes only one column.
"""

from dataclasses import dataclass, replace

import numpy as np

from samewise.core.arrays import Floats, Ints
from samewise.engine.devices import Array, like, namespace
from samewise.engine.step import Step
from samewise.scoring.heads import Head, with_two_columns
from samewise.scoring.onnx_graph import Value, side_by_side
from samewise.scoring.quadratic_form import QuadraticForm
from samewise.scoring.scorer import Scorer

MIN_DIRECTION_LIMIT = 256
"""A scorer may keep twice as many directions as its input has columns, and at least this many. The kernel of a narrow
table needs that many to keep its error rates."""

MAX_DIRECTIONS = 1_996
"""With the four further columns of an index vector, this is the 2,000 that pgvector can index."""

LEFTOVER_VARIANCE = 1e-3
"""The fewest directions are kept that leave out no more than this share of the variance. In trials on faces, glass,
leaves and handwriting, that moved no EER by more than about 0.05 points."""

MIN_BASIS_ROWS = 640
BASIS_ROWS_PER_COLUMN = 1.5
"""The directions are found from so many rows. More would fit new rows a little better, but the time grows with their
cube, and compression should add little to that of `fit`."""

MAX_REAL_SHARE = 2 / 3
SWAP_SHARE = 0.4
"""At most the first share of those rows are training rows. The rest are training rows in which the second share of the
cells come from other rows (swap noise). They span directions that a small training set lacks, and that new identities
will use."""

HELD_OUT_DIVISOR = 4
"""One identity in so many is held out, to measure what compression does to new ones."""

N_CHECK_ROWS = 256
TOP_SHARE = 0.01
"""The dropped term is measured on the pairs of so many further rows that have this share of the highest scores, since
thresholds lie among those."""


@dataclass(frozen=True, eq=False)
class Reduction(Step):
    """The step from a wide mapped row z to r directions and one bias.

        u = z - center
        output = u @ matrix, with u^2 @ squares + constant added to its last column

    Attributes
    ----------
    center, squares : ndarray of shape (k,)
    matrix : ndarray of shape (k, r + 1)
    constant : float
    """

    center: Floats
    matrix: Floats
    squares: Floats
    constant: float

    def __call__(self, x: Array) -> Array:
        """Return the directions, followed by the bias."""
        centred = x - like(self.center, x)
        reduced = centred @ like(self.matrix, x)
        namespace(x).multiply(centred, centred, out=centred)
        reduced[:, -1] += centred @ like(self.squares, x) + self.constant
        return reduced

    def exported(self, x: Value) -> Value:
        """Add the step to an ONNX graph."""
        centred = x - self.center
        bias = centred @ self.matrix[:, -1] + centred.squared() @ self.squares + self.constant
        return side_by_side([centred @ self.matrix[:, :-1], bias])

    def width(self, width_in: int) -> int:
        """Return r + 1."""
        return self.matrix.shape[1]


@dataclass(frozen=True, eq=False)
class Compressed(Head):
    """The head that follows a `Reduction`. It is a signed dot product, plus the bias in each row's last column.

    Attributes
    ----------
    signs : ndarray of shape (r,)
        1 or -1 for each direction.
    exact : Head
        The head for the rows before the reduction. Sets of samples are scored by it, since PLDA's formula for sets
        weighs each of the members' directions differently.
    """

    signs: Floats
    exact: Head

    @property
    def name(self) -> str:  # type: ignore[override]
        """The name of the exact head."""
        return self.exact.name

    def is_inner_product(self) -> bool:
        """Return True, as the biases fit into two columns."""
        return True

    def matched(self, a: Floats, b: Floats) -> Floats:
        """Return the score of each pair."""
        products = np.einsum("ij,ij->i", a[:, :-1] * like(self.signs, a), b[:, :-1])
        return products + (a[:, -1] + b[:, -1])

    def left(self, z: Floats) -> Floats:
        """Return (signs y, bias, 1)."""
        return with_two_columns(z[:, :-1] * like(self.signs, z), z[:, -1], 1)

    def right(self, z: Floats) -> Floats:
        """Return (y, 1, bias)."""
        return with_two_columns(z[:, :-1], 1, z[:, -1])

    def quadratic_form(self, width: int) -> QuadraticForm:
        """Return the form in which the last column counts only in the bias."""
        is_bias = np.arange(width) == width - 1
        return QuadraticForm(np.append(self.signs, 0), np.zeros(width), is_bias.astype(np.float64))

    def exported(self, a: Value, b: Value) -> Value:
        """Add the score to an ONNX graph."""
        form = self.quadratic_form(len(self.signs) + 1)
        return (a * b) @ form.cross + (a + b) @ form.linear

    def before_reduction(self) -> Head:
        """Return the exact head."""
        return self.exact


def max_directions(input_width: int) -> int:
    """Return the most directions that a scorer may use, for vectors of this width."""
    return min(max(2 * input_width, MIN_DIRECTION_LIMIT), MAX_DIRECTIONS)


def n_rows_to_compress(input_width: int) -> int:
    """Return how many training rows `compressed` can use."""
    return int(MAX_REAL_SHARE * _n_basis_rows(input_width)) + N_CHECK_ROWS


def compressed(scorer: Scorer, rows: Floats, identities: np.ndarray, rng: np.random.Generator) -> Scorer:
    """Return a scorer with nearly the same scores and at most `max_directions`, or this one if it is narrow enough.

    Parameters
    ----------
    scorer : Scorer
        It is returned as it is unless its score is an inner product.
    rows : ndarray of shape (n, d)
        Training rows, in random order.
    identities : ndarray of int
        The identities of all those rows, or of the first so many.
    rng : Generator
        The source of the swap noise.
    """
    limit = max_directions(scorer.width)
    if scorer.rank <= limit or not scorer.head.is_inner_product():
        return scorer

    n_basis_rows = _n_basis_rows(scorer.width)
    n_check_rows = min(N_CHECK_ROWS, len(rows) // 4, len(identities))
    real_rows = rows[n_check_rows:][: int(MAX_REAL_SHARE * n_basis_rows)]
    noisy_rows, originals = _swap_noise(real_rows, n_basis_rows - len(real_rows), rng)
    mapped = scorer.transform(np.concatenate([real_rows, noisy_rows]))
    reduction, head = _reduction_for(scorer, mapped, limit)

    # New identities lose more than those that gave the directions. So the loss is measured on some identities, with
    # directions that come from the others.
    origins = n_check_rows + np.concatenate([np.arange(len(real_rows)), originals])
    distinct = np.unique(identities)
    is_held_out = np.zeros(len(rows), bool)
    is_held_out[: len(identities)] = np.isin(identities, rng.permutation(distinct)[: len(distinct) // HELD_OUT_DIVISOR])
    check_rows = np.flatnonzero(is_held_out)[:N_CHECK_ROWS]
    shortfall = 0.0
    if len(np.unique(identities[check_rows])) > 1:
        trial_reduction, trial_head = _reduction_for(scorer, mapped[~is_held_out[origins]], limit)
        mapped_check_rows = scorer.transform(rows[check_rows])
        shortfall = _shortfall_at_top(trial_reduction, trial_head, mapped_check_rows, identities[check_rows])
    reduction = replace(reduction, constant=reduction.constant + shortfall / 2)
    return Scorer(scorer.width, (*scorer.steps, reduction), head)


def _reduction_for(scorer: Scorer, mapped: Floats, limit: int) -> tuple[Reduction, Compressed]:
    """Return the step and the head that keep up to `limit` leading directions of some mapped rows."""
    center = mapped.mean(axis=0)
    form = scorer.head.quadratic_form(scorer.rank).about(center)
    projection, signs = _leading_directions(mapped - center, form.cross, limit)
    matrix = np.column_stack([projection, form.linear]).astype(mapped.dtype)
    return Reduction(center, matrix, form.squares.astype(mapped.dtype), form.constant), Compressed(signs, scorer.head)


def _n_basis_rows(input_width: int) -> int:
    rows_for_width = min(int(BASIS_ROWS_PER_COLUMN * input_width), 2 * MAX_DIRECTIONS)
    return max(rows_for_width, MIN_BASIS_ROWS)


def _swap_noise(rows: Floats, count: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
    """Return `count` random rows in which some cells are replaced by those of others, and which row each was."""
    n_rows, width = rows.shape
    donors = rng.integers(n_rows, size=(count, width))
    originals = rng.integers(n_rows, size=(count, 1))
    is_swapped = rng.random((count, width)) < SWAP_SHARE
    return rows[np.where(is_swapped, donors, originals), np.arange(width)], originals[:, 0]


def _leading_directions(centred: Floats, cross: Floats, limit: int) -> tuple[Floats, Floats]:
    """Return a (k, r) matrix P and r signs, such that sum(signs (a P) (b P)) is close to sum(cross a b).

    It is PCA of the (n, k) rows after each column is scaled by sqrt|cross|, by way of their (n, n) Gram matrix.
    """
    scales = np.sqrt(np.abs(cross)).astype(centred.dtype)
    scaled = centred * scales
    variances, row_weights = np.linalg.eigh(scaled @ scaled.T)
    variances = variances[::-1].clip(0).astype(np.float64)
    variance_from_here_on = np.cumsum(variances[::-1])[::-1]
    n_needed = np.count_nonzero(variance_from_here_on > LEFTOVER_VARIANCE * variances.sum())
    n_kept = int(np.clip(n_needed, 1, limit))

    basis = scaled.T @ row_weights[:, ::-1][:, :n_kept]
    basis /= np.maximum(np.linalg.norm(basis, axis=0), np.finfo(basis.dtype).tiny)
    if (cross >= 0).all():
        return scales[:, None] * basis, np.ones(n_kept)
    # The form is indefinite, so it has to be made diagonal again within the basis.
    weights, rotation = np.linalg.eigh(basis.T @ (np.sign(cross)[:, None] * basis))
    projection = scales[:, None] * (basis @ rotation) * np.sqrt(np.abs(weights))
    return projection, np.where(weights < 0, -1.0, 1.0)


def _shortfall_at_top(reduction: Reduction, head: Compressed, mapped: Floats, identities: np.ndarray) -> float:
    """Return by how much compression lowers the highest scores of different pairs among some mapped rows.

    Pairs that score high are also a little alike in the directions that were dropped. Adding that much back keeps the
    threshold, which was measured on the members, at its false match rate.
    """
    is_different = identities[:, None] != identities
    reduced = reduction(mapped)
    exact_scores = head.exact.crossed(mapped, mapped)[is_different]
    compressed_scores = head.crossed(reduced, reduced)[is_different]
    n_top = max(int(TOP_SHARE * len(exact_scores)), 1)
    top_exact = np.partition(exact_scores, -n_top)[-n_top:]
    top_compressed = np.partition(compressed_scores, -n_top)[-n_top:]
    return float(top_exact.mean() - top_compressed.mean())
