"""Heads, which turn two mapped vectors into a score. A higher score always means more alike.

A model's steps map each vector on its own, and its head then scores the pair. In this module, a *mapped* row is
the output of the steps. A *prepared* row is a mapped row with any further columns that the head works out once for
each sample, rather than once for each pair.

`Head` is the interface. `Distance`, `Dot` and `LikelihoodRatio` are the basic heads. The heads that are built from
other heads are in `composite_heads`, and the pair classifier is in `pair_classifier`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from samewise.core.arrays import Bools, Floats
from samewise.core.errors import SamewiseError
from samewise.engine.devices import Array, like, to_device, to_host
from samewise.engine.runner import CHUNK_VALUES, each_in_threads, spans
from samewise.scoring.onnx_graph import Value
from samewise.scoring.quadratic_form import QuadraticForm

AFFORDABLE_ROWS = 20_000
"""The 200 million pairs among this many rows take a few seconds, if the score is a matrix product."""

ROWS_PER_TASK = 512
"""How many rows a thread converts at a time. So few stay in the processor's cache."""

ROWS_FOR_ORIGIN = 16
"""About how many rows locate the data. The origin need only be somewhere among them."""


class Head:
    """A function from two mapped vectors to a score.

    A head answers for itself what it can do, so that no other code has to ask which kind it is.

    Attributes
    ----------
    name : str
        The kind of head, as `inspect` shows it.
    """

    name: str

    def prepared(self, z: Floats) -> Floats:
        """Return the mapped rows with `extra_columns()` more columns. `matched` and `crossed` take these rows."""
        return z

    def extra_columns(self) -> int:
        """Return how many columns `prepared` adds."""
        return 0

    def is_inner_product(self) -> bool:
        """Return whether the inner product of `left` and `right` is the whole score."""
        return False

    def crosses_by_product(self) -> bool:
        """Return whether `crossed` is just the product of `left` and `right`, so that either side may be kept."""
        return self.is_inner_product()

    def matched(self, a: Floats, b: Floats) -> Floats:
        """Return the (n,) scores of row i of `a` against row i of `b`."""
        raise NotImplementedError

    def crossed(self, a: Floats, b: Floats) -> Floats:
        """Return the (len(a), len(b)) scores of every row of `a` against every row of `b`."""
        return inner_products(self.left, a, self.right, b)

    def for_sets(self, left_count: int, right_count: int) -> "Head":
        """Return the head for means: each left row is the mean of `left_count` samples, and each right one likewise.

        Only a probabilistic head can use the counts. Any other scores a mean as it would score a sample.
        """
        return self

    def left(self, z: Floats) -> Floats:
        """Return vectors whose inner products with those of `right` are the scores, before score normalisation."""
        raise SamewiseError("a pair classifier has no embedding; use compare_all or search")

    def right(self, z: Floats) -> Floats:
        """Return the vectors that go with those of `left`."""
        return self.left(z)

    def quadratic_form(self, width: int) -> QuadraticForm:
        """Return the score before any normalisation as a form in `width` mapped columns."""
        raise SamewiseError("a pair classifier has no embedding; use compare_all or search")

    def has_embedding(self) -> bool:
        """Return whether the head has `left`, `right` and a quadratic form."""
        return self.is_inner_product() or self.cohort_size() > 0

    def before_reduction(self) -> "Head | None":
        """Return the head for the rows before the last step, if that step compresses them, and otherwise None."""
        return None

    def exported(self, a: Value, b: Value) -> Value:
        """Add `matched` to an ONNX graph. It takes mapped rows, not prepared ones."""
        raise NotImplementedError

    def exported_crossed(self, z: Value, rows: Floats) -> Value:
        """Add `crossed`, against fixed float64 rows, to an ONNX graph. Only an inner product has this."""
        raise NotImplementedError

    def without_normalisation(self) -> "Head":
        """Return this head without its score normalisation, if it has any."""
        return self

    def embedding_columns(self, width: int) -> Bools:
        """Return which of the `width` mapped columns an estimator's `transform` gives."""
        return np.ones(width, bool)

    def affordable_rows(self) -> int:
        """Return among how many rows all the pairs can be scored in a few seconds."""
        return AFFORDABLE_ROWS

    def cohort_size(self) -> int:
        """Return how many training samples the head holds for score normalisation."""
        return 0

    def check_savable(self) -> None:
        """Raise an error if the head holds something other than arrays, and so cannot be saved."""


@dataclass(frozen=True, eq=False)
class Distance(Head):
    """Minus the squared Euclidean distance, with a sign for each column.

        score(a, b) = -sum_k signs_k (a_k - b_k)^2

    After a linear step this is a Mahalanobis distance. The signs are there because RMML's matrix can be indefinite.

    Attributes
    ----------
    signs : ndarray of shape (k,)
        1 or -1 for each mapped column.
    """

    name = "Distance"
    signs: Floats

    def is_inner_product(self) -> bool:
        """Return True, as -|a - b|^2 = 2 a.b - |a|^2 - |b|^2."""
        return True

    def crosses_by_product(self) -> bool:
        """Return False, as `crossed` first moves the origin."""
        return False

    def matched(self, a: Floats, b: Floats) -> Floats:
        """Return minus the signed squared length of each difference."""
        return self._minus_squared_length(a - b)

    def crossed(self, a: Floats, b: Floats) -> Floats:
        """Return all the scores as one matrix product."""
        # Far from the origin, the expanded square loses its digits to cancellation. So move the origin to the data.
        origin: Floats | float = 0
        if len(b):
            stride = len(b) // ROWS_FOR_ORIGIN + 1
            origin = np.median(b[::stride], axis=0)
        return inner_products(lambda z: self.left(z - origin), a, lambda z: self.right(z - origin), b)

    def left(self, z: Floats) -> Floats:
        """Return (2 signs z, -|z|^2, 1)."""
        scaled = z * like(2 * self.signs, z)
        return with_two_columns(scaled, self._minus_squared_length(z), 1)

    def right(self, z: Floats) -> Floats:
        """Return (z, 1, -|z|^2)."""
        return with_two_columns(z, 1, self._minus_squared_length(z))

    def quadratic_form(self, width: int) -> QuadraticForm:
        """Return the expanded square."""
        return QuadraticForm(2.0 * self.signs, -1.0 * self.signs, np.zeros(width))

    def exported(self, a: Value, b: Value) -> Value:
        """Add the distance to an ONNX graph."""
        return (a - b).squared() @ (-1.0 * self.signs)

    def exported_crossed(self, z: Value, rows: Floats) -> Value:
        """Add the distances to fixed rows to an ONNX graph, with the origin at their mean."""
        origin = rows.mean(axis=0).astype(z.graph.dtype)
        z = z - origin
        rows = rows - origin
        cross_terms = z @ (2 * self.signs * rows).T
        return cross_terms + self._minus_squared_length(rows) + z.squared() @ (-1.0 * self.signs)

    def embedding_columns(self, width: int) -> Bools:
        """Return the columns of positive sign, in which the distance is Euclidean. If there is none, return all."""
        is_positive = self.signs > 0
        if is_positive.any():
            return is_positive
        return np.ones(width, bool)

    def _minus_squared_length(self, z: Floats) -> Floats:
        return np.square(z) @ like(-self.signs, z)


@dataclass(frozen=True, eq=False)
class Dot(Head):
    """The dot product, with an optional bias for each side.

        score(a, b) = a.b + bias(a) + bias(b),  where  bias(z) = sum_k weights_k z_k^2 + constant

    After a step that gives unit length, and with no bias, this is the cosine similarity.

    Attributes
    ----------
    weights : ndarray of shape (k,) or None
        The weight of each squared column in the bias. None means that there is no bias.
    constant : float
        The constant of the bias.
    """

    name = "Dot"
    weights: Floats | None = None
    constant: float = 0.0

    def is_inner_product(self) -> bool:
        """Return True, as the biases fit into two more columns."""
        return True

    def matched(self, a: Floats, b: Floats) -> Floats:
        """Return each pair's dot product plus its two biases."""
        products = np.einsum("ij,ij->i", a, b)
        if self.weights is None:
            return products
        return products + (self._bias(a) + self._bias(b))

    def left(self, z: Floats) -> Floats:
        """Return (z, bias, 1), or z if there is no bias."""
        if self.weights is None:
            return z
        return with_two_columns(z, self._bias(z), 1)

    def right(self, z: Floats) -> Floats:
        """Return (z, 1, bias), or z if there is no bias."""
        if self.weights is None:
            return z
        return with_two_columns(z, 1, self._bias(z))

    def quadratic_form(self, width: int) -> QuadraticForm:
        """Return the form with a cross weight of 1 in every column."""
        if self.weights is None:
            return QuadraticForm(np.ones(width), np.zeros(width), np.zeros(width))
        return QuadraticForm(np.ones(width), self.weights, np.zeros(width), float(self.constant))

    def exported(self, a: Value, b: Value) -> Value:
        """Add the score to an ONNX graph."""
        products = (a * b).sum()
        if self.weights is None:
            return products
        biases = (a.squared() + b.squared()) @ self.weights + 2 * self.constant
        return products + biases

    def exported_crossed(self, z: Value, rows: Floats) -> Value:
        """Add the scores against fixed rows to an ONNX graph."""
        products = z @ rows.T
        if self.weights is None:
            return products
        own_bias = z.squared() @ self.weights + self.constant
        return products + self._bias(rows) + own_bias

    def _bias(self, z: Floats) -> Floats:
        assert self.weights is not None
        return np.square(z) @ like(self.weights, z) + float(self.constant)


@dataclass(frozen=True, eq=False)
class LikelihoodRatio(Dot):
    """PLDA's log-likelihood ratio of "same" to "different" (Ioffe 2006).

    The steps have made the within-identity covariance the identity matrix, and the between-identity covariance
    diagonal. A direction whose between-identity variance is v then adds

        v a b / (2v + 1) - v^2 (a^2 + b^2) / (2 (v + 1) (2v + 1)) + log(v + 1) - log(2v + 1) / 2

    to the ratio. The rows arrive scaled by sqrt(v / (2v + 1)), which makes that a dot product plus a bias for each
    side.

    Attributes
    ----------
    variances : ndarray of shape (k,)
        The between-identity variance v of each direction.
    """

    weights: Floats = field(init=False)
    constant: float = field(init=False)
    variances: Floats

    def __post_init__(self) -> None:
        v = self.variances
        pair_constant = np.sum(np.log1p(v) - np.log1p(2 * v) / 2)
        object.__setattr__(self, "weights", -v / (2 * v + 2))
        object.__setattr__(self, "constant", float(pair_constant / 2))

    def for_sets(self, left_count: int, right_count: int) -> Head:
        """Return PLDA's exact ratio for sets of these sizes."""
        if left_count == right_count == 1:
            return self
        return SetLikelihoodRatio(self.variances, left_count, right_count)


@dataclass(frozen=True, eq=False)
class SetLikelihoodRatio(Head):
    """PLDA's log-likelihood ratio for the mean a of n samples against the mean b of m samples. It is never saved.

    In a direction with between-identity variance v, the means have the variances v + 1/n and v + 1/m. Their
    covariance is v if they are of one identity, and 0 if not. The log ratio of those two bivariate normal densities is

        g (a b - n v a^2 / (2 n v + 2) - m v b^2 / (2 m v + 2)) + (log(1 + n v) + log(1 + m v) - log t) / 2,

    where t = (n + m) v + 1 and g = n m (2v + 1) / t, and where a and b are scaled as for `LikelihoodRatio`. For
    n = m = 1, g is 1 and this is that head's score.

    Attributes
    ----------
    variances : ndarray of shape (k,)
        The between-identity variance v of each direction.
    left_count, right_count : int
        n and m.
    """

    name = "Dot"
    variances: Floats
    left_count: int
    right_count: int

    def is_inner_product(self) -> bool:
        """Return True, as the biases fit into two more columns."""
        return True

    def matched(self, a: Floats, b: Floats) -> Floats:
        """Return the ratio for each pair of means."""
        return np.einsum("ij,ij->i", self.left(a), self.right(b))

    def left(self, z: Floats) -> Floats:
        """Return (a, the terms in a^2, 1)."""
        return with_two_columns(z, self._squared_terms(z, self.left_count), 1)

    def right(self, z: Floats) -> Floats:
        """Return (g b, 1, the terms in b^2 plus the constant)."""
        v, n, m = self.variances, self.left_count, self.right_count
        constant = np.sum(np.log1p(n * v) + np.log1p(m * v) - np.log1p((n + m) * v)) / 2
        bias = self._squared_terms(z, m) + float(constant)
        return with_two_columns(z * like(self._gain, z), 1, bias)

    def _squared_terms(self, z: Floats, count: int) -> Floats:
        v = self.variances
        weights = -self._gain * count * v / (2 * count * v + 2)
        return np.square(z) @ like(weights, z)

    @property
    def _gain(self) -> Floats:
        """The weight g of each direction."""
        v, n, m = self.variances, self.left_count, self.right_count
        return n * m * (2 * v + 1) / ((n + m) * v + 1)


def with_two_columns(z: Floats, first: Floats | float, second: Floats | float) -> Floats:
    """Return the (n, k) rows with two more columns. With biases in those, one matrix product gives a whole score."""
    extended = np.empty((len(z), z.shape[1] + 2), z.dtype)
    extended[:, :-2] = z
    extended[:, -2] = first
    extended[:, -1] = second
    return extended


def inner_products(left: Callable[[Floats], Floats], a: Floats, right: Callable[[Floats], Floats], b: Floats) -> Floats:
    """Return left(a) @ right(b).T, multiplied on the working device."""
    dtype = np.result_type(a, b)
    left_vectors = _on_device(left, a.astype(dtype, copy=False))
    right_vectors = _on_device(right, b.astype(dtype, copy=False))
    return to_host(left_vectors @ right_vectors.T)


def _on_device(convert: Callable[[Floats], Floats], z: Floats) -> Array:
    """Return convert(z) on the working device. Many rows are converted in parts, to keep the temporaries small."""
    if z.size <= CHUNK_VALUES:
        return to_device(convert(z))
    width = convert(z[:1]).shape[1]
    converted = np.empty((len(z), width), z.dtype)

    def fill(part: slice) -> None:
        converted[part] = convert(z[part])

    each_in_threads(fill, spans(len(z), ROWS_PER_TASK))
    return to_device(converted)
