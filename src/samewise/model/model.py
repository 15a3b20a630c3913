"""The frozen result of learning, and the calls that score with it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from samewise.core.arrays import Bools, Floats, Ints, working_dtype
from samewise.core.diagnostics import Diagnostic
from samewise.core.errors import SamewiseError, UnusableSampleError
from samewise.core.files import PathLike
from samewise.core.network_paths import as_read_from, without_path
from samewise.core.notebook import as_html
from samewise.core.pairs import as_pairs
from samewise.core.rows import Rows
from samewise.core.table_cells import count_gaps, is_table, why_no_gaps
from samewise.core.unusable import Ranges, Screen
from samewise.core.vectors import Recipe, Vectors
from samewise.engine.resources import check_memory
from samewise.engine.runner import CHUNK_VALUES, chunks, in_threads
from samewise.metrics.rates import POPULATION_CAVEAT, OperatingPoint, aim_text, rates_table
from samewise.model.decision_rule import DecisionRule
from samewise.model.file_format import model_format
from samewise.model.sets import SetComparison, compare_sets
from samewise.prepare.batches import fault_of_batch
from samewise.prepare.conversion import Expected, as_vectors
from samewise.prepare.samples import NEVER_MATCHES, reasons_for, unusable_rows, warn_of_unusable
from samewise.scoring.guard import guarded, has_failed
from samewise.scoring.heads import Dot, Head
from samewise.scoring.index_layout import IndexLayout
from samewise.scoring.quadratic_form import QuadraticForm
from samewise.scoring.scorer import Scorer


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A trained verifier. It scores pairs of samples, and decides on them. A higher score means more alike.

    Get one from `fit` or `load`. Its methods take arrays, DataFrames, tensors or `Vectors`. If it was fitted on
    photos, they also take those: a path, bytes, an open file, a PIL image or an RGB array, or a list of them.

    Attributes
    ----------
    method : str
        The name of the method that trained it.
    feature_names : tuple of str or None
        The headings of its columns, if it was trained on a table.
    recipe : Recipe or None
        How it turns photos into vectors, if it was trained on photos.
    scorer : Scorer
        The steps and the head. It checks nothing, so it is only for vectors that are known to be usable.
    training_notes : tuple of Diagnostic
        What it was trained on, what was chosen, and any warnings about that.
    decision_rule : DecisionRule
        The threshold, the calibration and the tail, as measured on held-out identities.
    fingerprints, name_filter : ndarray or None
        Hashes of some training vectors, and a few bits for each training identity's name. They let the model notice
        when its training data comes back as a test.
    most_gaps : int or None
        The most cells that a row lacked where the rates were measured. None means that it takes no missing cell.
    rejects_blanks : bool
        Whether its vectors are dense, so that an all-zero one is a failed embedding.
    ranges : Ranges or None
        What the vectors that it was trained and calibrated on looked like. A model of photos has none, because photos
        are judged by their pixels and the recipe fixes the units of their vectors.
    index_layout : IndexLayout or None
        How its vectors for an index are arranged. A model of an earlier format has none until it is calibrated.
    unlabelled_fingerprints : ndarray or None
        Hashes of some of the unlabelled vectors that it learned from. They cannot test it either.

    Examples
    --------
    >>> import numpy as np
    >>> import samewise as sw
    >>> rng = np.random.default_rng(0)
    >>> identities = np.repeat(np.arange(100), 4)
    >>> X = rng.normal(size=(100, 16))[identities] + 0.2 * rng.normal(size=(400, 16))
    >>> model = sw.fit(X, identities, method="cosine")
    >>> model.verify(X[0], X[[1, 4]]).tolist()
    [True, False]
    """

    scorer: Scorer
    method: str
    training_notes: tuple[Diagnostic, ...] = ()
    decision_rule: DecisionRule = field(default_factory=DecisionRule)
    feature_names: tuple[str, ...] | None = None
    recipe: Recipe | None = None
    fingerprints: Ints | None = None
    name_filter: Bools | None = None
    most_gaps: int | None = None
    rejects_blanks: bool = False
    ranges: Ranges | None = None
    index_layout: IndexLayout | None = None
    unlabelled_fingerprints: Ints | None = None

    @property
    def width(self) -> int:
        """The width of the vectors that it takes."""
        return self.scorer.width

    @property
    def operating_point(self) -> OperatingPoint | None:
        """The threshold with its measured error rates, or None if the model has no threshold."""
        return self.decision_rule.operating_point

    @property
    def threshold(self) -> float | None:
        """The lowest score that is accepted, or None if the model has no threshold."""
        if self.operating_point is None:
            return None
        return self.operating_point.threshold

    @property
    def log_likelihood_ratio_bounds(self) -> tuple[float, float]:
        """The lowest and the highest value of `log_likelihood_ratio`. Its data supports no stronger claim."""
        return self.decision_rule.required_calibration().bounds

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        """The notes and warnings on its training, and then those on its threshold. No text is given twice."""
        texts_on_training = {diagnostic.text for diagnostic in self.training_notes}
        on_threshold = [one for one in self.decision_rule.notes if one.text not in texts_on_training]
        return (*self.training_notes, *on_threshold)

    @property
    def notes(self) -> tuple[str, ...]:
        """What it was trained on, what was chosen, and any warnings, in plain words."""
        return tuple(str(diagnostic) for diagnostic in self.diagnostics)

    def check(self, X: Any) -> list[str | None]:
        """Say which samples the model cannot judge, and why.

        Such a sample scores -1e30 against everything, so it never matches. Its log-likelihood ratio is 0.

        Parameters
        ----------
        X : vectors or photos
            The samples, in any form that `compare` takes.

        Returns
        -------
        list of str or None
            For each sample, None if it is usable, and otherwise the reason. If the whole batch is in other units,
            which the other methods refuse, every sample has that reason.
        """
        try:
            vectors = as_vectors(X, "X", replace(self.expected_input, by_position=True, checks_units=False))
        except UnusableSampleError as error:  # X is a single photo.
            return [error.reason]
        fault = fault_of_batch(vectors.features, self.screen)
        if fault is not None:
            return [fault] * len(vectors)
        return reasons_for(vectors, self.screen)

    def compare(self, A: Any, B: Any) -> Floats:
        """Score each sample of A against the sample at the same place in B.

        Parameters
        ----------
        A, B : vectors or photos
            The same number n of samples on each side. A single sample on one side is scored against all on the other.

        Returns
        -------
        ndarray of shape (n,)
            The scores. A pair with an unusable sample scores -1e30.
        """
        a = self.vectors_of(A, "A")
        b = self.vectors_of(B, "B")
        if len(a) == len(b):
            scores = self._score_row_by_row(a.features, b.features)
        elif len(a) == 1 or len(b) == 1:
            scores = self._score_all_pairs(a.features, b.features).ravel()
        else:
            raise SamewiseError(f"A has {len(a):,} rows and B has {len(b):,}; for all pairs, use compare_all")
        self.explain_failures(scores, a, b)
        return scores

    def compare_pairs(self, X: Any, pairs: Any) -> Floats:
        """Score listed pairs of samples. Each sample is mapped once, however many pairs it is in.

        Parameters
        ----------
        X : vectors or photos
            The samples.
        pairs : array-like of shape (n, 2)
            The row numbers in X of the two sides of each pair.

        Returns
        -------
        ndarray of shape (n,)
            The scores.
        """
        vectors = self.vectors_of(X, "X")
        scores = self.guarded_scorer.score_pairs(vectors.features, as_pairs(pairs, len(vectors)))
        self.explain_failures(scores, vectors)
        return scores

    def compare_all(self, A: Any, B: Any) -> Floats:
        """Score every sample of A against every sample of B.

        Parameters
        ----------
        A, B : vectors or photos
            The samples of each side.

        Returns
        -------
        ndarray of shape (len(A), len(B))
            The scores.
        """
        a = self.vectors_of(A, "A")
        b = self.vectors_of(B, "B")
        scores = self._score_all_pairs(a.features, b.features)
        # An unusable sample fails a whole row or column of the table, so the first of each shows them all.
        first_row_and_column = np.concatenate([scores[:1].ravel(), scores[:, :1].ravel()])
        self.explain_failures(first_row_and_column, a, b)
        return scores

    def verify(self, A: Any, B: Any) -> Bools:
        """Decide whether each pair is the same.

        Parameters
        ----------
        A, B : vectors or photos
            The two sides of the pairs, as for `compare`.

        Returns
        -------
        ndarray of bool, shape (n,)
            True where the score reaches the threshold. A pair with an unusable sample gives False.
        """
        return self.decision_rule.accepts(self.compare(A, B))

    def log_likelihood_ratio(self, A: Any, B: Any) -> Floats:
        """Weigh the evidence that each pair is the same.

        Parameters
        ----------
        A, B : vectors or photos
            The two sides of the pairs, as for `compare`.

        Returns
        -------
        ndarray of shape (n,)
            The natural logarithm of p(score | same) / p(score | different), within
            `log_likelihood_ratio_bounds`. A pair with an unusable sample is no evidence either way, so it gets 0.
        """
        self.decision_rule.required_calibration()  # Refuse before any photo is read.
        return self.decision_rule.log_likelihood_ratios(self.compare(A, B))

    def probability(self, A: Any, B: Any, *, prior: float = 0.5) -> Floats:
        """Give the probability that each pair is the same, by Bayes' rule.

        Parameters
        ----------
        A, B : vectors or photos
            The two sides of the pairs, as for `compare`.
        prior : float, default 0.5
            The share of such pairs that are the same.

        Returns
        -------
        ndarray of shape (n,)
            The probabilities. A pair with an unusable sample is no evidence either way, so it gets the prior.
        """
        self.decision_rule.required_calibration()  # Refuse before any photo is read.
        return self.decision_rule.probabilities(self.compare(A, B), prior)

    def compare_sets(self, A: Any, B: Any) -> SetComparison:
        """Decide whether two sets of samples come from the same source, and weigh the evidence.

        The threshold and the calibration are those that were measured for sets of these sizes.

        Parameters
        ----------
        A, B : vectors or photos
            The two sets. All the samples of A are of one source, and so are all those of B.

        Returns
        -------
        SetComparison
            Its `score`, `threshold`, `same` and `log_likelihood_ratio` are single values.

        Examples
        --------
        >>> import numpy as np
        >>> import samewise as sw
        >>> rng = np.random.default_rng(0)
        >>> identities = np.repeat(np.arange(101), 5)
        >>> X = rng.normal(size=(101, 8))[identities] + 0.3 * rng.normal(size=(505, 8))
        >>> model = sw.fit(X[5:], identities[5:], method="plda")
        >>> found = model.compare_sets(X[:2], X[2:5])
        >>> found.same, found.counts
        (True, (2, 3))
        """
        self.decision_rule.required_threshold()  # Refuse before any photo is read.
        a = self.vectors_of(A, "A")
        b = self.vectors_of(B, "B")
        return compare_sets(a, b, self.guarded_scorer, self.screen, self.decision_rule)

    def query_vectors(self, X: Any) -> Floats:
        """Give the vectors with which to search an index of `gallery_vectors`.

        Parameters
        ----------
        X : vectors or photos
            The queries.

        Returns
        -------
        ndarray of shape (len(X), k)
            Vectors whose inner product with a gallery vector is the score, before any score normalisation.
        """
        if self.index_layout is None:
            head, mapped = self._mapped_for_plain_index(X)
            return head.left(mapped)
        return self.index_layout.query_vectors(self._quadratic_form, *self._mapped_for_index(X))

    def gallery_vectors(self, X: Any) -> Floats:
        """Give the vectors to store in an inner-product index.

        Parameters
        ----------
        X : vectors or photos
            The samples to be searched.

        Returns
        -------
        ndarray of shape (len(X), k)
            The other side of the inner product with `query_vectors`.
        """
        if self.index_layout is None:
            head, mapped = self._mapped_for_plain_index(X)
            return head.right(mapped)
        return self.index_layout.gallery_vectors(self._quadratic_form, *self._mapped_for_index(X))

    def save(self, path: PathLike) -> None:
        """Write the model as one checksummed file.

        Parameters
        ----------
        path : str or path-like
            Where to write. An existing file is replaced only once the new one is whole.
        """
        holds_samples = self.scorer.head.cohort_size() > 0 or self.scorer.stored_rows > 0
        FORMAT.write(path, _as_saved(self), private=holds_samples)

    # What follows serves Samewise's other packages, and is not part of the public interface.

    @cached_property
    def screen(self) -> Screen:
        """The checks that a vector must pass before this model judges it."""
        return Screen(
            self.width,
            self.feature_names,
            rejects_blanks=self.rejects_blanks,
            takes_gaps=self.most_gaps is not None,
            ranges=self.ranges,
        )

    @cached_property
    def guarded_scorer(self) -> Scorer:
        """The scorer for a caller's vectors. It gives -1e30 wherever a vector does not pass the screen."""
        return guarded(self.scorer, self.screen)

    @property
    def set_scorer(self) -> Scorer:
        """The guarded scorer for the means of sets, where either side has more than one sample."""
        return self.guarded_scorer.uncompressed

    @property
    def all_fingerprints(self) -> Ints | None:
        """The fingerprints of its labelled and its unlabelled training vectors together."""
        known = [hashes for hashes in (self.fingerprints, self.unlabelled_fingerprints) if hashes is not None]
        if not known:
            return None
        return np.concatenate(known)

    @property
    def expected_input(self) -> Expected:
        """What the readers must know to give this model vectors that suit it."""
        return Expected(self.width, self.feature_names, self.recipe, self.screen, self.most_gaps)

    def vectors_of(self, samples: Any, name: str) -> Vectors:
        """Return a row for each of a caller's samples, in their order. Messages call the samples `name`."""
        return as_vectors(samples, name, replace(self.expected_input, by_position=True))

    def explain_failures(self, scores: Floats, *sides: Vectors) -> None:
        """Warn of the unusable samples among `sides`, if the scores show that there were any."""
        if has_failed(scores).any():
            for vectors in sides:
                unusable_rows(vectors, self.screen, NEVER_MATCHES)

    def without_personal_notes(self) -> "Model":
        """Return this model without the notes that may quote names. Only files of earlier releases hold such notes."""
        rule = replace(self.decision_rule, notes=_not_personal(self.decision_rule.notes))
        return replace(self, training_notes=_not_personal(self.training_notes), decision_rule=rule)

    def _score_row_by_row(self, a: Rows, b: Rows) -> Floats:
        scorer = self.guarded_scorer

        def score_chunk(chunk: slice) -> Floats:
            return scorer.head.matched(scorer.embed(a[chunk]), scorer.embed(b[chunk]))

        # With no rows, one empty chunk still gives an array of the right type.
        row_chunks = chunks(len(a), max(self.width, scorer.rank)) or [slice(0)]
        return np.concatenate(list(in_threads(score_chunk, row_chunks)))

    def _score_all_pairs(self, a: Rows, b: Rows) -> Floats:
        n_scores = len(a) * len(b)
        if n_scores > CHUNK_VALUES:
            bytes_per_score = max(working_dtype(a.dtype).itemsize, working_dtype(b.dtype).itemsize)
            table = f"a table of {len(a):,} x {len(b):,} scores"
            check_memory(n_scores * bytes_per_score, table, "use search, or fewer rows at a time")
        scorer = self.guarded_scorer
        return scorer.head.crossed(scorer.embed(a), scorer.embed(b))

    @cached_property
    def _quadratic_form(self) -> QuadraticForm:
        return self.scorer.head.quadratic_form(self.scorer.rank)

    def _mapped_for_index(self, X: Any) -> tuple[Floats, Bools]:
        """Return the mapped rows of a caller's samples, and which of them are unusable."""
        vectors = self.vectors_of(X, "X")
        mapped = self.guarded_scorer.transform(vectors.features)
        is_unusable = mapped[:, -1] > 0
        warn_of_unusable(vectors, self.screen, is_unusable, NEVER_MATCHES)
        return mapped[:, :-1], is_unusable

    def _mapped_for_plain_index(self, X: Any) -> tuple[Head, Floats]:
        """For a model without a layout, return the head that makes its index vectors, and the rows that it takes."""
        vectors = self.vectors_of(X, "X")
        mapped = self.guarded_scorer.transform(vectors.features)
        is_unusable = mapped[:, -1] > 0
        if self.rejects_blanks or self.ranges is not None:
            warn_of_unusable(vectors, self.screen, is_unusable, NEVER_MATCHES)
            return self.guarded_scorer.head, mapped

        # Users have stored this model's index vectors, so they cannot gain the columns that mark an unusable sample.
        if is_unusable.any():
            row = int(is_unusable.argmax())
            reason = str(reasons_for(vectors, self.screen, is_unusable)[row])
            raise UnusableSampleError(
                f"{vectors.source}: row {row} (counting from 0) cannot be judged: {reason}. This model's "
                "index vectors cannot mark that; leave out the samples that `check` names",
                reason,
            )
        return self.scorer.head, np.ascontiguousarray(mapped[:, :-1])

    def _repr_html_(self) -> str:
        title = f"Method {self.method}, for vectors of width {self.width:,}"
        point = self.operating_point
        if point is None:
            return as_html(title, None, [*self.notes, "It has no threshold yet; calibrate gives it one."])
        threshold = f"Threshold {point.threshold:.9g}, set for {aim_text(point)}."
        return as_html(title, rates_table(point), [threshold, *self.notes, POPULATION_CAVEAT])

    def __repr__(self) -> str:
        return f"Model(method={self.method!r}, operating_point={self.operating_point!r})"


FORMAT = model_format(Model)


def load(path: PathLike) -> Model:
    """Read a model file, as written by this or any earlier release.

    Parameters
    ----------
    path : str or path-like
        The file. It holds no code, so loading it runs none.

    Returns
    -------
    Model
        The model.

    Raises
    ------
    SamewiseError
        If the file is damaged, is of another kind, or was made by a newer release.
    """
    return read_model(path)


def read_model(path: PathLike, data: bytes | None = None) -> Model:
    """Read a model from a file, or from `data` that is stored inside that file."""
    model = FORMAT.read(path, data)
    return replace(model, recipe=as_read_from(model.recipe, path))


def model_bytes(model: Model) -> bytes:
    """Return the content of the model's file, to be stored inside another file."""
    return FORMAT.to_bytes(_as_saved(model))


def input_only_model(vectors: Vectors) -> Model:
    """Return a model that only records what kind of vectors these are, so that it can read more of them."""
    most_gaps = None
    if is_table(vectors) and not why_no_gaps(vectors):
        most_gaps = int(count_gaps(vectors)[0].max(initial=0))
    scorer = Scorer(vectors.features.shape[1], (), Dot())
    return Model(scorer, "none", feature_names=vectors.feature_names, recipe=vectors.recipe, most_gaps=most_gaps)


def checked_model(model: Any) -> Model:
    """Return a caller's argument if it is a model, and otherwise raise an error that says where to get one."""
    if not isinstance(model, Model):
        raise SamewiseError(
            f"a model comes from `fit` or `load`, or is a gallery's `model`; this is a {type(model).__name__}"
        )
    return model


def _as_saved(model: Model) -> Model:
    """Refuse a model that no file can hold, and take the path of its network out of any other."""
    model.scorer.head.check_savable()
    return replace(model, recipe=without_path(model.recipe))


def _not_personal(diagnostics: tuple[Diagnostic, ...]) -> tuple[Diagnostic, ...]:
    return tuple(diagnostic for diagnostic in diagnostics if not diagnostic.is_personal)
