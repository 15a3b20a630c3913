"""What a search runs against. Here its entries are the samples themselves, and in `gallery_means` they are means."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from samewise.core.arrays import Floats, Ints, Texts, text_array
from samewise.core.sampling import turns
from samewise.core.training_traces import any_known, fingerprints
from samewise.core.vectors import Vectors
from samewise.engine.all_pairs import AllPairs
from samewise.engine.runner import CHUNK_VALUES
from samewise.identification.ranking import best_identities
from samewise.model.model import Model
from samewise.prepare.examples import Labels
from samewise.prepare.samples import NEVER_MATCHES, usable_rows
from samewise.scoring.guard import has_failed

MAX_PROBES_PER_IDENTITY = 20
"""An identity plays the stranger at most so often, so that one much-photographed person cannot stand for all."""
MIN_STRIP_ROWS = 256
"""However wide the vectors are, so many are scored at a time, since thin matrix products are slow."""
MAX_ROWS_FINGERPRINTED = 20_000
"""So many of a gallery's rows are sought among labelled queries, which takes under a tenth of a second."""


def rows_per_strip(width: int) -> int:
    """Return how many mapped rows of this width to score at a time, as the right side of an `AllPairs`."""
    return max(CHUNK_VALUES // width, MIN_STRIP_ROWS)


@dataclass(frozen=True, eq=False)
class Strangers:
    """Enrolled samples that were each searched for among the other identities, as a stranger would be.

    Attributes
    ----------
    names : ndarray of str, shape (n,)
        The identity of each of those samples.
    best_scores : ndarray of shape (n,)
        Its best score against an identity other than its own.
    rivals : ndarray of str, shape (n,)
        The identity that gave that score.
    vectors : ndarray of shape (n, d)
        The samples themselves.
    """

    names: Texts
    best_scores: Floats
    rivals: Texts
    vectors: Floats

    @staticmethod
    def none() -> "Strangers":
        """Return no searches at all."""
        return Strangers(text_array([]), np.empty(0), text_array([]), np.empty((0, 0)))


class Found(NamedTuple):
    """For each of some entries, the row and the id of the sample that stands for it, and the name of its identity."""

    rows: Ints
    ids: Texts
    names: Texts


class Enrolled:
    """The entries of a gallery, each of which belongs to one identity.

    Attributes
    ----------
    model : Model
        The model that scores the queries.
    source : str
        What a message calls the gallery.
    has_identities : bool
        Whether the entries have labels. If not, each counts as an identity of its own.
    trained_the_model : bool
        Whether the model recognises any of the samples as its training data.
    """

    model: Model
    source: str
    has_identities: bool
    trained_the_model: bool

    @property
    def identities(self) -> Ints:
        """The code of each entry's identity."""
        raise NotImplementedError

    @property
    def n_identities(self) -> int:
        """The number of identities."""
        raise NotImplementedError

    @property
    def n_samples(self) -> int:
        """The number of samples."""
        raise NotImplementedError

    @property
    def counts(self) -> list[int]:
        """The distinct numbers of samples that an entry is the mean of."""
        return [1]

    def table(self, queries: Vectors) -> AllPairs:
        """Return the table of scores of the queries against the entries."""
        raise NotImplementedError

    def describe(self, entries: Ints) -> Found:
        """Return what a result says of some entries, in arrays of their shape."""
        raise NotImplementedError

    def code_of_name(self) -> dict[str, int]:
        """Return the code of each identity, by its name."""
        raise NotImplementedError

    def fingerprints(self) -> Ints:
        """Return the fingerprints of up to `MAX_ROWS_FINGERPRINTED` samples."""
        raise NotImplementedError

    def strangers(self, most: int) -> Strangers:
        """Search for up to `most` of the samples among the other identities."""
        raise NotImplementedError

    def refuse_if_unusable(self) -> None:
        """Raise an error that says why, if no entry can be judged."""

    def search_as_strangers(self, probes: Floats, names: Texts) -> Strangers:
        """Find the two best identities for each of some enrolled vectors, and take the better that is not its own."""
        entries, scores = best_identities(self.table(Vectors(probes)), self.identities, k=2)
        found_names = self.describe(entries).names
        is_own_first = found_names[:, 0] == names
        best_scores = np.where(is_own_first, scores[:, 1], scores[:, 0])
        rivals = np.where(is_own_first, found_names[:, 1], found_names[:, 0])
        is_usable = ~has_failed(best_scores)
        return Strangers(
            names[is_usable], best_scores[is_usable].astype(np.float64), rivals[is_usable], probes[is_usable]
        )


class EnrolledSamples(Enrolled):
    """A gallery in which each sample is an entry, so that an identity scores as its best sample does.

    The vectors may stay on disk. Without labels, each sample is an identity of its own.
    """

    def __init__(self, model: Model, vectors: Vectors, labels: Labels | None) -> None:
        self.model = model
        self.source = vectors.source
        self.has_identities = labels is not None
        self.trained_the_model = any_known(vectors.features, model.all_fingerprints)
        self._vectors = vectors
        self._labels = labels

    @cached_property
    def identities(self) -> Ints:
        """The code of each sample's identity."""
        if self._labels is None:
            return np.arange(len(self._vectors))
        return self._labels.codes

    @property
    def n_identities(self) -> int:
        """The number of identities."""
        return int(self.identities.max()) + 1

    @property
    def n_samples(self) -> int:
        """The number of samples."""
        return len(self._vectors)

    def table(self, queries: Vectors) -> AllPairs:
        """Return the table of scores of the queries against the samples."""
        return self.model.guarded_scorer.all_pairs(queries.features, self._vectors.features)

    def describe(self, entries: Ints) -> Found:
        """Return the rows themselves, their ids or else their numbers as text, and their identities or else ids."""
        if self._vectors.ids is not None:
            ids = self._vectors.ids[entries]
        else:
            ids = entries.astype(f"U{len(str(self.n_samples))}")
        if self._labels is None:
            return Found(entries, ids, ids.copy())
        return Found(entries, ids, self._labels.names[self._labels.codes[entries]])

    def code_of_name(self) -> dict[str, int]:
        """Return the code of each identity, by its name."""
        assert self._labels is not None
        return {name: code for code, name in enumerate(self._labels.names.tolist())}

    def fingerprints(self) -> Ints:
        """Return the fingerprints of some of the samples."""
        return fingerprints(self._vectors.features, None, MAX_ROWS_FINGERPRINTED)

    def refuse_if_unusable(self) -> None:
        """Raise an error that says why, if no sample can be judged."""
        usable_rows(self._vectors, self.model.screen, NEVER_MATCHES)

    def strangers(self, most: int) -> Strangers:
        """Search for up to `most` samples, to which every identity gives one before any gives a second.

        There are no strangers without labels, since a sample's best match may then be of its own identity.
        """
        if self._labels is None or len(self._labels.names) < 2:
            return Strangers.none()
        rng = np.random.default_rng(0)
        shuffled_rows = rng.permutation(self.n_samples)
        turn = turns(self._labels.codes[shuffled_rows], rng)
        n_probes = min(np.count_nonzero(turn < MAX_PROBES_PER_IDENTITY), most)
        probes = np.sort(shuffled_rows[np.argsort(turn, kind="stable")[:n_probes]])
        names = self._labels.names[self._labels.codes[probes]]
        return self.search_as_strangers(self._vectors.features[probes], names)
