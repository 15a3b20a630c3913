"""A gallery's identities in memory, as mapped means. After a change, only the identities that it touched are read."""

from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from samewise.core.arrays import Floats, Ints, text_array
from samewise.core.sampling import means_by, turns
from samewise.core.training_traces import any_known, fingerprints
from samewise.core.vectors import Vectors
from samewise.engine.all_pairs import AllPairs
from samewise.engine.devices import to_device, to_host
from samewise.engine.runner import consecutive
from samewise.identification.enrolled import (
    MAX_PROBES_PER_IDENTITY,
    MAX_ROWS_FINGERPRINTED,
    Enrolled,
    Found,
    Strangers,
    rows_per_strip,
)
from samewise.identification.gallery_store.records import StoredSamples
from samewise.identification.gallery_store.tables import Transaction, damaged_error
from samewise.model.model import Model
from samewise.scoring.scorer import Scorer

SPARE_SHARE = 0.1
"""A bucket has this much spare room, so that adding one identity does not copy all the others."""

STALE_SHARE = 0.02
"""The searches that measure the threshold are made anew once this share of the identities has changed. Fewer changes
move the threshold by far less than its sampling error."""


class _Identity(NamedTuple):
    """An identity's name, and the number and the id of its first sample."""

    name: str
    first_sample: int
    first_id: str | None


class _Bucket:
    """The mapped means of the identities whose sets are scored at one size. Their order changes as they come and go.

    If the head is a plain product, the means are kept as its right side. Making that side anew for a single query would
    take ten times as long as the product.
    """

    def __init__(self, scorer: Scorer, count: int) -> None:
        self.scorer = scorer
        self.head = scorer.head.for_sets(1, count)
        self.identities: list[int] = []
        self._place_of: dict[int, int] = {}
        self._means = np.empty((0, 0), np.float32)

    @property
    def means(self) -> Floats:
        return self._means[: len(self.identities)]

    def crossed(self, mapped_queries: Floats, means: Floats) -> Floats:
        """Return the scores of some queries against a part of `means`."""
        if not self.head.crosses_by_product():
            return self.head.crossed(mapped_queries, means)
        dtype = np.result_type(mapped_queries, means)
        left = self.head.left(mapped_queries.astype(dtype, copy=False))
        return to_host(to_device(left) @ to_device(means.astype(dtype, copy=False)).T)

    def extend(self, identities: list[int], means: Floats) -> None:
        if self.head.crosses_by_product():
            means = self.head.right(means)
        start = len(self.identities)
        stop = start + len(identities)
        dtype = np.result_type(self._means, means)
        if stop > len(self._means) or dtype != self._means.dtype:
            larger = np.empty((int(stop * (1 + SPARE_SHARE)) + 1, means.shape[1]), dtype)
            if start > 0:
                larger[:start] = self.means
            self._means = larger
        self._means[start:stop] = means
        self.identities.extend(identities)
        self._place_of.update(zip(identities, range(start, stop), strict=True))

    def discard(self, identity: int) -> None:
        """Remove an identity, if it is here. The last one takes its place."""
        place = self._place_of.pop(identity, None)
        if place is None:
            return
        last_identity = self.identities.pop()
        if last_identity != identity:
            self.identities[place] = last_identity
            self._means[place] = self._means[len(self.identities)]
            self._place_of[last_identity] = place


@dataclass(frozen=True, eq=False)
class _Probes:
    """The strangers' searches for one target, and how many changes the gallery had seen when they were made."""

    strangers: Strangers
    n_changes: int


class GalleryMeans(Enrolled):
    """The entries of a gallery, which are the means of its identities. The caller must keep other threads out.

    Attributes
    ----------
    edition : str
        The edition of the file that the means are up to date with.
    """

    has_identities = True

    def __init__(self, model: Model, file: Transaction, samples: StoredSamples) -> None:
        """Map the means of these samples, which must be all the samples of their identities."""
        self.model = model
        self.source = str(file.path)
        self.edition = file.edition()
        self.trained_the_model = False
        self._buckets: dict[int, _Bucket] = {}
        self._identity_of: dict[int, _Identity] = {}
        self._true_counts: dict[int, int] = {}
        self._n_changes = 0
        self._probes: dict[int, _Probes] = {}
        self._samples = samples
        self._add(file, samples)
        self._largest_count = max(self._true_counts.values(), default=1)

    def catch_up(self, file: Transaction) -> bool:
        """Read the identities that have changed. Return False if the file cannot say which those are."""
        if file.edition() == self.edition:
            return True
        changed = file.identities_changed_since(self.edition)
        if changed is None:
            return False
        samples = file.samples_of(changed, self.model.width)
        for identity in changed:
            self._identity_of.pop(identity, None)
            self._true_counts.pop(identity, None)
            for bucket in self._buckets.values():
                bucket.discard(identity)
        self._add(file, samples)
        self._largest_count = max(self._true_counts.values(), default=1)
        self._n_changes += len(changed)
        self.edition = file.edition()
        return True

    def needs_samples_for(self, n_searches: int) -> bool:
        """Return whether `strangers` would have to search anew, for which `use_samples` must give it recent samples."""
        probes = self._probes.get(n_searches)
        return probes is None or self._n_changes - probes.n_changes > STALE_SHARE * self.n_identities

    def use_samples(self, samples: StoredSamples) -> None:
        """Take all the named samples, to search for as strangers and to recognise among queries."""
        self._samples = samples
        self.trained_the_model = self._includes_training_rows(samples)

    @property
    def n_identities(self) -> int:
        """The number of identities."""
        return len(self._identity_of)

    @property
    def n_samples(self) -> int:
        """The number of samples that were last read in full."""
        return len(self._samples)

    @property
    def identities(self) -> Ints:
        """The code of each entry's identity, which is the entry's own number."""
        return np.arange(self.n_identities)

    @property
    def counts(self) -> list[int]:
        """The distinct sizes at which sets are scored, and the largest true size."""
        counts = sorted(count for count, bucket in self._buckets.items() if bucket.identities)
        if counts[-1] == 1:
            return counts
        return sorted({*counts, self._largest_count})

    def table(self, queries: Vectors) -> AllPairs:
        """Return the table of scores of the queries against the means."""
        buckets = self._used_buckets()
        starts = [0, *accumulate(len(bucket.identities) for bucket in buckets)]
        # A compressed model has one scorer for single samples and one for sets. A query's row holds both mappings.
        scorers = list(dict.fromkeys(bucket.scorer for bucket in buckets))
        mappings = [scorer.embed(queries.features) for scorer in scorers]
        columns_of = dict(zip(scorers, consecutive(mapping.shape[1] for mapping in mappings), strict=True))

        def score_entries(mapped_queries: Floats, entries: Ints) -> Floats:
            blocks = []
            for bucket, start in zip(buckets, starts, strict=False):
                means = bucket.means[max(entries[0] - start, 0) : max(entries[-1] + 1 - start, 0)]
                if len(means) > 0:
                    blocks.append(bucket.crossed(mapped_queries[:, columns_of[bucket.scorer]], means))
            return _side_by_side(blocks)

        strip = rows_per_strip(max(mapping.shape[1] for mapping in mappings))
        return AllPairs(score_entries, _side_by_side(mappings), self.identities.__getitem__, self.n_identities, strip)

    def identity_numbers(self, entries: Ints) -> Ints:
        """Return the numbers that the file gives to the identities of some entries."""
        buckets = self._used_buckets()
        starts = np.array([0, *accumulate(len(bucket.identities) for bucket in buckets)])
        bucket_numbers = np.searchsorted(starts, entries.ravel(), side="right") - 1
        places = entries.ravel() - starts[bucket_numbers]
        numbers = [
            buckets[b].identities[place] for b, place in zip(bucket_numbers.tolist(), places.tolist(), strict=True)
        ]
        return np.array(numbers, np.int64).reshape(entries.shape)

    def name_of(self, identity: int) -> str:
        """Return the name of the identity with this number."""
        return self._identity_of[identity].name

    def describe(self, entries: Ints) -> Found:
        """Return the first sample and the name of each entry's identity."""
        found = [self._identity_of[number] for number in self.identity_numbers(entries).ravel().tolist()]
        return Found(
            rows=np.array([one.first_sample for one in found], np.int64).reshape(entries.shape),
            ids=text_array([one.first_id or "" for one in found]).reshape(entries.shape),
            names=text_array([one.name for one in found]).reshape(entries.shape),
        )

    def code_of_name(self) -> dict[str, int]:
        """Return the code of each identity, by its name."""
        numbers = (number for bucket in self._used_buckets() for number in bucket.identities)
        return {self.name_of(number): code for code, number in enumerate(numbers)}

    def fingerprints(self) -> Ints:
        """Return the fingerprints of some of the samples."""
        return fingerprints(self._samples.features, None, MAX_ROWS_FINGERPRINTED)

    def strangers(self, most: int) -> Strangers:
        """Search for up to `most` of the samples among the other identities. The result is kept until it is stale."""
        if self.n_identities < 2:
            return Strangers.none()
        if self.needs_samples_for(most):
            samples = self._samples
            rng = np.random.default_rng(0)
            turn = turns(np.unique(samples.identities, return_inverse=True)[1], rng)
            is_eligible = (turn < MAX_PROBES_PER_IDENTITY) & np.isin(samples.identities, list(self._identity_of))
            order = np.argsort(turn + rng.random(len(turn)))
            rows = order[is_eligible[order]][:most]
            names = text_array([self.name_of(number) for number in samples.identities[rows].tolist()])
            self._probes[most] = _Probes(self.search_as_strangers(samples.features[rows], names), self._n_changes)
        return self._probes[most].strangers

    def _used_buckets(self) -> list[_Bucket]:
        return [bucket for _, bucket in sorted(self._buckets.items()) if bucket.identities]

    def _includes_training_rows(self, samples: StoredSamples) -> bool:
        return len(samples) > 0 and any_known(samples.features, self.model.all_fingerprints)

    def _add(self, file: Transaction, samples: StoredSamples) -> None:
        """Add the identities of these samples. A sample that the present model cannot judge is in no mean."""
        usable = np.flatnonzero(~self.model.screen.unusable(samples.features))
        if len(usable) == 0:
            return
        identities, first_places, codes, sizes = np.unique(
            samples.identities[usable], return_index=True, return_inverse=True, return_counts=True
        )
        names = file.names(identities.tolist())
        if len(names) < len(identities):
            raise damaged_error(file.path)
        first_rows = usable[first_places]
        for identity, number, row in zip(
            identities.tolist(), samples.numbers[first_rows].tolist(), first_rows.tolist(), strict=True
        ):
            self._identity_of[identity] = _Identity(names[identity], number, samples.ids[row])
        is_set = sizes > 1
        self._true_counts.update(zip(identities[is_set].tolist(), sizes[is_set].tolist(), strict=True))

        features = samples.features if len(usable) == len(samples) else samples.features[usable]
        means = means_by(features, codes)
        scored_counts = self.model.decision_rule.scored_counts(sizes)
        for count in np.unique(scored_counts).tolist():
            if count not in self._buckets:
                scorer = self.model.guarded_scorer if count == 1 else self.model.set_scorer
                self._buckets[count] = _Bucket(scorer, count)
            bucket = self._buckets[count]
            places = np.flatnonzero(scored_counts == count)
            bucket.extend(identities[places].tolist(), bucket.scorer.embed(means, places))
        self.trained_the_model |= self._includes_training_rows(samples)


def _side_by_side(blocks: list[Floats]) -> Floats:
    if len(blocks) == 1:  # Stacking would copy it.
        return blocks[0]
    return np.hstack(blocks)
