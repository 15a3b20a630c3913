"""A caller's vectors and labels, checked and put in one form. `gather` makes them into `Examples`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from samewise.core.arrays import Bools, Ints, Texts, as_same, encode, text_array
from samewise.core.command import is_on_command_line, option
from samewise.core.diagnostics import note, warn
from samewise.core.errors import SamewiseError
from samewise.core.labels import MISSING_LABELS, as_texts
from samewise.core.pairs import PairList, as_pairs
from samewise.core.placeholders import are_placeholders, with_missing_named
from samewise.core.sampling import count_different, count_same, identities_from_pairs, rows_for_fair_share, spread_turns
from samewise.core.unusable import Screen
from samewise.core.vectors import Vectors
from samewise.io.dataframes import as_frame, is_frame
from samewise.io.selection import Selection
from samewise.photos.forms import are_photos
from samewise.prepare.conversion import Expected, as_vectors
from samewise.prepare.identity_means import with_identity_means
from samewise.prepare.named_labels import by_name
from samewise.prepare.sessions import number_sessions


@dataclass(frozen=True, eq=False)
class Labels:
    """One label for each row or pair, held as integer codes.

    Attributes
    ----------
    codes : ndarray of int, shape (n,)
        The position in `names` of each label.
    names : ndarray of str
        The distinct labels.
    """

    codes: Ints
    names: Texts

    @staticmethod
    def of(values: Any, count: int, what: str) -> "Labels":
        """Encode `count` labels in order of first appearance. `what` is what an error calls them."""
        codes, names = encode(values, count, what)
        return Labels(codes, text_array(names))


@dataclass(frozen=True, eq=False)
class Examples:
    """Vectors with whatever labels came with them, which may be none.

    Attributes
    ----------
    vectors : Vectors
        The samples, followed by any means of identities.
    given_identities : Labels or None
        The identity of each row, if the caller gave them.
    pairs : ndarray of int, shape (m, 2), or None
        The row numbers of the listed pairs.
    same : ndarray of bool, shape (m,), or None
        Whether each listed pair is of one identity.
    folds : Labels or None
        The fold of each listed pair, if the list has at least two folds.
    sites : Labels or None
        The site of each row. A model is tested on sites that it was not trained on.
    groups : Labels or None
        The group of each row, such as an age band or a sex, by which rates are reported.
    sessions : ndarray of int, or None
        The recording, day or camera of each row. A same pair then counts only if it spans two sessions.
    set_sizes : tuple of int
        If the pairs name identities, the last rows are the means of their sets. This has the size of each such set.
    n_unusable : int
        How many samples were left out because they could not be judged, as skipped photos and failed embeddings are.
    n_repeats : int
        How many listed pairs were left out because they repeat another.
    same_is_implied : bool
        Whether the pairs came without labels, so that `same` was derived from the identities.
    for_model : bool
        Whether a saved model will score the vectors, so that their columns must stay as they are.
    likely_identities : ndarray of int, or None
        If only pairs are labelled, a code for each row that it shares with every row that may be of its identity.
    """

    vectors: Vectors
    given_identities: Labels | None
    pairs: Ints | None = None
    same: Bools | None = None
    folds: Labels | None = None
    sites: Labels | None = None
    groups: Labels | None = None
    sessions: Ints | None = None
    set_sizes: tuple[int, ...] = ()
    n_unusable: int = 0
    n_repeats: int = 0
    same_is_implied: bool = False
    for_model: bool = False
    likely_identities: Ints | None = None

    @property
    def n_means(self) -> int:
        """The number of rows that are the means of sets."""
        return len(self.set_sizes)

    def counts_of(self, pairs: Ints) -> Ints | None:
        """Return how many samples each side of (m, 2) pairs stands for, or None if all rows are single samples."""
        if not self.set_sizes:
            return None
        return np.concatenate([np.ones(self.n_samples, np.int64), self.set_sizes])[pairs]

    @property
    def n_samples(self) -> int:
        """The number of rows that are samples, and not means."""
        return len(self.vectors) - self.n_means

    @cached_property
    def identities(self) -> Ints:
        """The code of each row's identity.

        It is the given identity, or else the likely one, or else the row's connected component among the same pairs.
        """
        if self.given_identities is not None:
            return self.given_identities.codes
        if self.likely_identities is not None:
            return self.likely_identities
        pairs, same = self.listed
        return identities_from_pairs(len(self.vectors), pairs, same)

    @cached_property
    def evenly_tested(self) -> Bools:
        """Which rows to test on.

        Each pair counts once in a rate, so one very large identity would decide the rates alone. If there is such an
        identity, every identity gives only a limited number of its rows.
        """
        sizes = np.bincount(self.identities)
        max_rows = rows_for_fair_share(sizes)
        if max_rows >= sizes.max():
            return np.ones(len(self.vectors), bool)

        assert self.given_identities is not None
        largest_identity = self.given_identities.names[sizes.argmax()]
        limit = f"at most {max_rows:,} of its vectors"
        warn(
            "dominant-identity",
            f'"{largest_identity}" has {sizes.max():,} vectors, and would outweigh the other identities; '
            f"so each identity is tested on {limit}",
            anonymous_text=f"one identity would outweigh the others, so each was tested on {limit}",
        )
        rank_in_identity = spread_turns(self.identities, self.sessions, np.random.default_rng(0))
        return rank_in_identity < max_rows

    @property
    def listed(self) -> tuple[Ints, Bools]:
        """The `pairs` and `same` of examples that are known to have a list of pairs."""
        assert self.pairs is not None
        assert self.same is not None
        return self.pairs, self.same

    def labelled(self) -> "Examples":
        """Return these examples, after checking that they say which vectors are the same."""
        source = self.vectors.source
        if self.given_identities is None and self.pairs is None:
            raise SamewiseError(
                f"{source}: nothing says which vectors are the same; give identities "
                f"({ways_to_give_identities()}) or labelled pairs ({option('pairs')})"
            )
        if self.sessions is not None and not self.has_same_pairs():
            raise SamewiseError(f"{source}: no identity has vectors from two sessions, so no pair counts")
        return self

    def has_same_pairs(self) -> bool:
        """Return whether there is a same pair that counts. A list of pairs always has one."""
        if self.pairs is not None:
            return True
        return bool(count_same(self.identities, self.sessions).any())

    def n_different(self) -> int:
        """Return the largest number of different pairs that any protocol could test."""
        if self.given_identities is not None:
            return count_different(self.identities)
        _, same = self.listed
        return int((~same).sum())

    def name_rows(self, pair: Ints) -> str:
        """Name the two rows of a pair for a message, by their ids if they have them."""
        first_row, second_row = pair
        ids = self.vectors.ids
        if ids is None:
            return f"rows {first_row} and {second_row}"
        return f'"{ids[first_row]}" and "{ids[second_row]}"'

    def describe(self) -> str:
        """Return a summary such as "240 vectors of 40 identities, 12 wide"."""
        text = f"{self.n_samples:,} vectors"
        if self.given_identities is not None:
            text += f" of {len(self.given_identities.names):,} identities"
        text += f", {self.vectors.features.shape[1]:,} wide"
        if self.pairs is not None:
            text += f", with {len(self.pairs) + self.n_repeats:,} listed pairs"
            if self.n_repeats:
                text += f" of which {len(self.pairs):,} are distinct"
        if self.sessions is not None:
            text += "; same pairs only across sessions"
        return text


def gather(
    X: Any,
    identities: Any = None,
    *,
    pairs: Any = None,
    same: Any = None,
    folds: Any = None,
    split_by: Any = None,
    group_by: Any = None,
    sessions: Any = None,
    feature_columns: Sequence[str] = (),
    expected: Expected | None = None,
    name: str = "X",
) -> Examples:
    """Convert a job's arguments to `Examples`, and check that the labels fit the vectors.

    Parameters
    ----------
    X
        The samples, in any form that `as_vectors` takes.
    identities, split_by, group_by, sessions : optional
        Each gives one label for each row, or names a column of a DataFrame or of `Vectors`.
    pairs : PairList or array of shape (m, 2), optional
        Pairs of samples, by name or by row number.
    same, folds : optional
        One label for each pair. They take the place of those that a `PairList` holds.
    feature_columns : sequence of str
        Columns of a DataFrame that are to be taken as features.
    expected : Expected, optional
        What a saved model takes, if one is going to score the vectors.
    name : str
        What a message calls X.
    """
    takes_photos = expected is not None and expected.recipe is not None
    if not (takes_photos and isinstance(X, Mapping) and are_photos(X, None, name)):
        X = as_frame(X)
    selection = _select_columns(X, feature_columns, row_labels=[split_by, group_by, sessions])
    if is_frame(X) and isinstance(identities, str):
        selection = replace(selection, identity_column=identities)
        identities = None
    vectors = as_vectors(X, name, expected, selection)

    given_identities = _encode_identities(identities, X, vectors)
    examples = Examples(
        vectors,
        given_identities=given_identities,
        sites=_encode_row_labels(split_by, "split_by", X, vectors),
        groups=_encode_row_labels(group_by, "group_by", X, vectors),
        sessions=_encode_sessions(sessions, X, vectors, given_identities),
        n_unusable=len(vectors.skipped_ids),
        for_model=expected is not None,
    )
    if pairs is None:
        if same is not None or folds is not None:
            raise SamewiseError("`same` and `folds` describe pairs, but no pairs were given")
        return examples

    given_pairs = _GivenPairs(pairs, same=by_name(same, pairs), folds=by_name(folds, pairs))
    if isinstance(pairs, PairList):
        screen = None if expected is None else expected.screen
        examples, pair_list = _with_identity_means(examples, pairs, screen)
        given_pairs = _look_up_pairs(pair_list, examples.vectors, given_pairs.same, given_pairs.folds)
    return _with_pairs(examples, given_pairs)


def ways_to_give_identities() -> str:
    """Return how a user can give identities, in the terms of Python or of the command line."""
    if not is_on_command_line():
        return option("identities")
    return (
        f"{option('identity_column')}, {option('labels')}, {option('name_pattern')}, or for photos a subfolder "
        "for each identity, and not for each date, event or part of a data set"
    )


def _select_columns(X: Any, feature_columns: Sequence[str], row_labels: list[Any]) -> Selection:
    """Say which of a DataFrame's columns are features, and which must be kept because `row_labels` name them."""
    if isinstance(feature_columns, str):
        feature_columns = [feature_columns]
    feature_columns = list(feature_columns)
    if feature_columns and not is_frame(X):
        raise SamewiseError("`feature_columns` names columns of a DataFrame; for a file, give it to `read_vectors`")
    label_columns = [labels for labels in row_labels if isinstance(labels, str)]
    distinct_label_columns = tuple(dict.fromkeys(label_columns))
    return Selection(keep=distinct_label_columns, feature_columns=feature_columns)


def _in_row_order(labels: Any, X: Any, vectors: Vectors) -> Any:
    """Return one label for each row, given the labels themselves or the name of their column."""
    if isinstance(labels, str):
        return vectors.column(labels)
    return by_name(labels, X, vectors.ids)


def _encode_row_labels(labels: Any, argument: str, X: Any, vectors: Vectors) -> Labels | None:
    if labels is None:
        return None
    return Labels.of(_in_row_order(labels, X, vectors), len(vectors), argument)


def _encode_identities(identities: Any, X: Any, vectors: Vectors) -> Labels | None:
    """Encode the caller's identities, or else those that the vectors hold. A missing one becomes a placeholder."""
    if identities is not None:
        labels = _in_row_order(identities, X, vectors)
    elif vectors.identities is not None:
        labels = vectors.identities
    else:
        return None
    return Labels.of(with_missing_named(labels), len(vectors), f"{vectors.source}: identities")


def _encode_sessions(sessions: Any, X: Any, vectors: Vectors, identities: Labels | None) -> Ints | None:
    """Return the session numbers. A row with no identity needs no session, since the data check takes it out."""
    if sessions is None:
        return None
    values = _in_row_order(sessions, X, vectors)
    is_exempt = np.zeros(len(vectors), bool)
    if identities is not None:
        values, is_exempt = _lend_session_to_unlabelled(values, identities)
    labels = Labels.of(values, len(vectors), "sessions")

    numbers = np.zeros(len(vectors), np.int64)
    numbers[~is_exempt] = number_sessions(labels.codes[~is_exempt], labels.names, vectors.source)
    return numbers


def _lend_session_to_unlabelled(sessions: Any, identities: Labels) -> tuple[Any, Bools]:
    """Give the first known session to each row with neither a session nor an identity, and say which rows those are."""
    is_unlabelled = are_placeholders(identities.names.tolist())[identities.codes]
    no_rows = np.zeros(len(is_unlabelled), bool)
    if is_unlabelled.all() or not is_unlabelled.any():  # If all are, they stay in for the sake of labelled pairs.
        return sessions, no_rows
    texts = as_texts(sessions).ravel()
    if len(texts) != len(is_unlabelled):  # Encoding them will refuse that.
        return sessions, no_rows
    is_missing = np.isin(texts, MISSING_LABELS)
    lacks_both = is_missing & is_unlabelled
    return np.where(lacks_both, texts[is_missing.argmin()], texts), lacks_both


@dataclass(frozen=True, eq=False)
class _GivenPairs:
    """Pairs of row numbers with their labels and folds, before any of them is checked. The last two may be None."""

    rows: Any
    same: Any
    folds: Any
    source: str = "the pairs"


def _with_identity_means(examples: Examples, pair_list: PairList, screen: Screen | None) -> tuple[Examples, PairList]:
    """Add a mean for each identity that the list names, and return the examples with a list that names the means.

    A mean takes the labels of one of its samples.
    """
    given = examples.given_identities
    identity_of_row = None
    if given is not None:
        identity_of_row = given.names[given.codes]
    enrolled = with_identity_means(pair_list, examples.vectors, identity_of_row, examples.sessions, screen)
    if enrolled is None:
        return examples, pair_list

    sessions = None
    if examples.sessions is not None:
        sessions = examples.sessions[enrolled.origins]
    with_means = replace(
        examples,
        vectors=enrolled.vectors,
        given_identities=_take_labels(given, enrolled.origins),
        sites=_take_labels(examples.sites, enrolled.origins),
        groups=_take_labels(examples.groups, enrolled.origins),
        sessions=sessions,
        set_sizes=enrolled.set_sizes,
    )
    return with_means, enrolled.pairs


def _take_labels(labels: Labels | None, positions: Ints | Bools) -> Labels | None:
    """Return the labels at some positions. Their codes and names stay as they are."""
    if labels is None:
        return None
    return Labels(labels.codes[positions], labels.names)


def _look_up_pairs(pair_list: PairList, vectors: Vectors, same: Any, folds: Any) -> _GivenPairs:
    """Turn a list's names into row numbers, and leave out spoofs and the pairs that name a skipped photo.

    Where `same` or `folds` is None, the list's own labels are used.
    """
    if same is None:
        same = pair_list.same
    if folds is None:
        folds = pair_list.folds

    rows = pair_list.rows(_with_skipped_ids(vectors))
    is_kept = rows.max(axis=1, initial=0) < len(vectors)
    if not is_kept.all():
        warn(
            "pairs-of-skipped-photos",
            f"{(~is_kept).sum():,} of {len(pair_list):,} pairs name a photo that gave no vector, and get no decision",
        )
    if pair_list.is_spoof is not None:
        warn(
            "spoof-pairs-not-evaluated",
            f"{pair_list.source}: {pair_list.is_spoof.sum():,} spoof pairs are left out, "
            "since they are no ordinary impostors",
        )
        is_kept = is_kept & ~pair_list.is_spoof

    if not is_kept.all():
        rows = rows[is_kept]
        if same is not None:
            same = np.asarray(same)[is_kept]
        if folds is not None:
            folds = np.asarray(folds)[is_kept]
    return _GivenPairs(rows, same, folds, pair_list.source)


def _with_skipped_ids(vectors: Vectors) -> Vectors:
    """Return vectors to look names up in. The ids of any skipped photos follow those of the real rows."""
    if not vectors.skipped_ids:
        return vectors
    ids = np.concatenate([vectors.names, vectors.skipped_ids])
    no_features = np.empty((len(ids), 0))
    return Vectors(no_features, ids, source=vectors.source)


def _with_pairs(examples: Examples, given: _GivenPairs) -> Examples:
    """Check the pairs and their labels, and add those that count to the examples."""
    pairs = as_pairs(given.rows, len(examples.vectors))
    same = _label_pairs(examples, pairs, given)
    folds = None
    if given.folds is not None:
        folds = Labels.of(given.folds, len(pairs), "folds")

    if examples.sessions is not None:
        is_within_session = same & sides_agree(examples.sessions, pairs)
        if is_within_session.any():
            note(
                "same-pairs-within-session",
                f"{given.source}: {is_within_session.sum():,} same pairs lie within one session, and are left out.",
            )
            pairs = pairs[~is_within_session]
            same = same[~is_within_session]
            folds = _take_labels(folds, ~is_within_session)

    if not same.any():
        raise SamewiseError(f"{given.source}: there is no same pair; both kinds are needed")
    if same.all():
        raise SamewiseError(f"{given.source}: there is no different pair; both kinds are needed")
    if folds is not None and len(folds.names) < 2:
        folds = None
    return replace(examples, pairs=pairs, same=same, folds=folds, same_is_implied=given.same is None)


def _label_pairs(examples: Examples, pairs: Ints, given: _GivenPairs) -> Bools:
    """Return whether each pair is the same, by its own label or else by the identities of its rows."""
    if given.same is not None:
        return as_same(given.same, len(pairs))
    if examples.given_identities is None:
        raise SamewiseError(
            f"{given.source}: the pairs have no same/different labels, and the vectors no identities; add a column "
            f'"same", or name the column of labels with {option("pair_columns")}'
        )
    return sides_agree(examples.identities, pairs)


def sides_agree(codes: Ints, pairs: Ints) -> Bools:
    """Return whether the two rows of each of (m, 2) pairs have the same code, such as that of an identity."""
    return codes[pairs[:, 0]] == codes[pairs[:, 1]]
