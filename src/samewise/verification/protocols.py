"""An evaluation protocol: examples with their folds, and what each fold trains on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from samewise.core.arrays import Ints
from samewise.core.command import track
from samewise.engine.resources import current, memory_budget
from samewise.engine.runner import jobs_in_threads
from samewise.engine.view import View
from samewise.learners.training.training_set import TrainingSet
from samewise.prepare.examples import Examples
from samewise.verification.folds import Fold

R = TypeVar("R")

BYTES_PER_SMALL_FOLD = 1_500_000_000
"""About the most memory that any method takes to learn from data within the next two limits."""

MAX_SMALL_VALUES = 10_000_000
"""The most values, as rows times columns, in data whose folds may be trained side by side."""

MAX_SMALL_WIDTH = 1_024
"""The most columns in data whose folds may be trained side by side."""

MIN_PART_ROWS_PER_COLUMN = 4
"""With fewer rows per column in a shared part, adding up the parts' statistics is as slow as summing the rows again."""

MAX_FOLDS_FOR_PARTS = 62
"""The folds that train on a row are coded as the bits of one signed 64-bit integer."""


class _SharedPart(NamedTuple):
    """Rows that every fold trains on either wholly or not at all. Any one of them, such as the first, tells which."""

    first_row: int
    training_set: TrainingSet


@dataclass(frozen=True, eq=False)
class Protocol:
    """Examples, with the folds on which to train and test.

    Attributes
    ----------
    examples : Examples
        The data.
    folds : list of Fold
        The folds to test on. Each also trains a model, unless there are `halves`.
    description : str
        How the test was done, for the user.
    on_identities : bool
        Whether models learn from the identities, and not from the listed pairs.
    units : ndarray of int or None
        For each row, the identity, site or listed fold that a learner's own validation should keep whole.
    exhaustive : bool
        Whether every different pair of a test fold may be scored, where identities are known.
    has_random_folds : bool
        Whether the folds were drawn at random, and are not those of a list or of the sites.
    halves : tuple of Fold
        If there are any, a model is trained on each. There is then one test fold, in which each pair is scored by the
        models that saw neither of its identities.
    fmr : float or None
        The target FMR, if one was given. It decides how many different pairs need to be scored.
    on_seen_identities : bool
        Whether the tests are of identities that are also trained on.
    """

    examples: Examples
    folds: list[Fold]
    description: str
    on_identities: bool = True
    units: Ints | None = None
    exhaustive: bool = True
    has_random_folds: bool = False
    halves: tuple[Fold, ...] = ()
    fmr: float | None = None
    on_seen_identities: bool = False

    @property
    def training_folds(self) -> Sequence[Fold]:
        """The folds that each train a model."""
        return self.halves or self.folds

    def training_set(self, fold: Fold | None = None) -> TrainingSet:
        """Return the checked training set of a fold or, without a fold, of all the data."""
        build = self._training_set_of_identities if self.on_identities else self._training_set_of_pairs
        training_set = build(fold)
        training_set.check()
        return training_set

    def map_training_folds(self, work: Callable[[Fold], R], description: str) -> list[R]:
        """Call `work` on each training fold, under a progress bar with this description, and return the results."""
        folds = self.training_folds
        results = jobs_in_threads(work, folds, self._max_parallel_folds())
        return list(track(results, description, len(folds)))

    def _max_parallel_folds(self) -> int:
        """Return how many folds may run at once. Small ones use the cores best side by side, and large ones in turn."""
        features = self.examples.vectors.features
        if not isinstance(features, np.ndarray):
            return 1
        is_small = features.size <= MAX_SMALL_VALUES and features.shape[1] <= MAX_SMALL_WIDTH
        resources = current()
        runs_on_own_cores = resources.device is None and resources.client is None
        if is_small and runs_on_own_cores:
            return memory_budget() // BYTES_PER_SMALL_FOLD
        return 1

    def _training_set_of_pairs(self, fold: Fold | None) -> TrainingSet:
        """Return the listed pairs that the fold may train on."""
        pairs, same = self.examples.listed
        if fold is not None and fold.train_pairs is not None:
            pairs = pairs[fold.train_pairs]
            same = same[fold.train_pairs]
        return TrainingSet.from_pairs(self.examples.vectors.features, pairs, same, self.units)

    def _training_set_of_identities(self, fold: Fold | None) -> TrainingSet:
        """Return the samples that the fold may train on, with their identities."""
        examples = self.examples
        features = examples.vectors.features
        training_set = TrainingSet(View(features), examples.identities, units=self.units, sessions=examples.sessions)

        # Any rows after the samples are means of identities, which are only for tests.
        is_trained = np.arange(len(features)) < examples.n_samples
        if fold is not None and fold.train_rows is not None:
            is_trained &= fold.train_rows
        if not is_trained.all():
            training_set = training_set.subset(is_trained)

        if fold is None:
            return training_set
        parts = tuple(part.training_set for part in self._shared_parts if is_trained[part.first_row])
        return replace(training_set, parts=parts)

    @cached_property
    def _shared_parts(self) -> list[_SharedPart]:
        """The parts that the folds' training sets are made of, so that the statistics of each are summed only once.

        The list is empty where sharing is impossible or would save no work.
        """
        examples = self.examples
        features = examples.vectors.features
        masks = [fold.train_rows for fold in self.training_folds if fold.train_rows is not None]
        if not 2 <= len(masks) <= MAX_FOLDS_FOR_PARTS:
            return []
        if examples.sites is not None or examples.n_means > 0:
            # Parts must hold whole identities and only samples, but sites split identities and means are no samples.
            return []
        if not isinstance(features, np.ndarray):
            # The rows of a part are scattered, which makes them slow to read from disk.
            return []

        bit_of_fold = 1 << np.arange(len(masks))
        pattern_of_row = np.array(masks).T @ bit_of_fold
        patterns, first_rows = np.unique(pattern_of_row, return_index=True)
        if len(features) < MIN_PART_ROWS_PER_COLUMN * len(patterns) * features.shape[1]:
            return []

        everything = self.training_set()
        parts = []
        for pattern, first_row in zip(patterns, first_rows.tolist(), strict=True):
            parts.append(_SharedPart(first_row, everything.subset(pattern_of_row == pattern)))
        return parts
