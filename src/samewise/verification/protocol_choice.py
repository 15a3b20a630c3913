"""Choosing the protocol of a job: which folds it uses, and how to describe that to the user."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from samewise.core.command import option
from samewise.core.diagnostics import note, warn
from samewise.core.errors import SamewiseError
from samewise.core.sampling import deal_folds, sample_pairs, usable_folds
from samewise.metrics.rates import DEFAULT_FMR, FEW_ERRORS
from samewise.prepare.examples import Examples, Labels
from samewise.verification.folds import (
    Fold,
    balanced_halves,
    count_shared_identities,
    fold_of_each_row,
    identities_in_tests,
    identity_folds,
    keep_testable_folds,
    listed_folds,
    one_fold_per_site,
    single_fold,
    site_folds,
)
from samewise.verification.likely_identities import with_likely_identities
from samewise.verification.protocols import Protocol
from samewise.verification.results import SEEN

N_FOLDS = 5
"""The usual number for cross-validation. More folds would each train on more data, but take longer and test less."""

MIN_TRAINING_SHARE = 1 / 3
"""The share of the rows that a fold of a list must leave to train on. Two folds that share nothing leave a half."""

SEEN_IDENTITY_PAIRS = 20_000
"""The size of the pair list that is drawn for a test on seen identities. It trades training time against precision."""

FEW_IDENTITIES = 300
"""With more identities than this, and enough rows, the folds' models are too alike for averaging to move the rates."""

FEW_DEGREES_PER_COLUMN = 4
"""With fewer within-identity degrees of freedom per column, the folds' models differ, however many the identities."""

MANY_IDENTITIES = 2_500
"""With this many identities that have same pairs, and enough rows, a model gains almost nothing from the last fifth."""

MANY_ROWS_PER_COLUMN = 50
"""How many rows for each column count as enough for `MANY_IDENTITIES`."""


def check_train_on(examples: Examples, train_on: str | None) -> None:
    """Refuse a value of `train_on` that is unknown, or that names labels which the examples lack."""
    if train_on not in (None, "pairs", "identities"):
        raise SamewiseError(f'{option("train_on")} must be "pairs" or "identities", not "{train_on}"')
    lacks_pairs = train_on == "pairs" and examples.pairs is None
    lacks_identities = train_on == "identities" and examples.given_identities is None
    if lacks_pairs or lacks_identities:
        raise SamewiseError(
            f"cannot train on {train_on}, as none were given; give them, or leave out {option('train_on')}"
        )


def cross_validation(examples: Examples, train_on: str | None, seed: int, allow_overlap: bool) -> Protocol:
    """Return the protocol that tests on new identities: a list's own folds, or else folds by site or by identity.

    Parameters
    ----------
    examples : Examples
        The data.
    train_on : {"pairs", "identities"} or None
        Which labels to learn from. By default, the pairs if there are any.
    seed : int
        The seed for drawing folds.
    allow_overlap : bool
        Whether a list's folds may share identities. That is harmless if no method learns anything.
    """
    check_train_on(examples, train_on)
    on_identities = train_on == "identities" or examples.pairs is None

    if examples.folds is not None and examples.sites is None:
        protocol = _by_listed_folds(examples, examples.folds, on_identities, allow_overlap)
        if protocol is not None:
            return protocol

    examples = with_likely_identities(examples, seed)
    if examples.given_identities is None:
        warn(
            "identities-guessed-from-pairs",
            "only pairs were given, so samples that look alike are treated as one identity in the folds and the "
            "intervals. Give identities if you can: every different pair then counts, which makes the rates surer",
            is_personal=False,
        )
    if examples.sites is not None:
        return _by_site(examples, examples.sites, on_identities, seed)
    return _by_identity(examples, on_identities, seed)


def _by_listed_folds(
    examples: Examples, pair_folds: Labels, on_identities: bool, allow_overlap: bool
) -> Protocol | None:
    """Return the protocol of a list's own folds, or None if they would test on identities that were trained on."""
    folds = keep_testable_folds(examples, listed_folds(examples, pair_folds))
    n_shared = count_shared_identities(examples, folds)
    # Training on identities leaves out those of the test fold, so shared identities only cost training rows.
    avoids_overlap = on_identities and all(_leaves_enough_to_train_on(fold) for fold in folds)
    if n_shared > 0 and not allow_overlap and not avoids_overlap:
        note(
            "listed-folds-replaced",
            f"The list's folds share {n_shared:,} identities, so folds that share none are made in their place. "
            f"To test on identities seen in training, evaluate with {option('seen_identities')}.",
        )
        return None

    units = None
    if not on_identities:
        units = fold_of_each_row(examples, pair_folds)
    description = f"the list's {len(folds)} folds, {_trained_on(on_identities)}"
    return Protocol(examples, folds, description, on_identities, units)


def _leaves_enough_to_train_on(fold: Fold) -> bool:
    """Return whether enough rows remain once the identities of the fold's test are left out."""
    assert fold.train_rows is not None
    return bool(fold.train_rows.mean() >= MIN_TRAINING_SHARE)


def _by_site(examples: Examples, sites: Labels, on_identities: bool, seed: int) -> Protocol:
    """Return the protocol that holds out whole sites."""
    folds = keep_testable_folds(examples, site_folds(examples, sites, seed))
    description = f"{len(folds)} folds disjoint by site and identity, {_trained_on(on_identities)}"
    return Protocol(examples, folds, description, on_identities, units=sites.codes)


def _by_identity(examples: Examples, on_identities: bool, seed: int) -> Protocol:
    """Return the protocol that holds out random identities, in as many folds as they can fill."""
    n_usable = usable_folds(identities_in_tests(examples), N_FOLDS)
    n_folds = max(n_usable, 2)
    folds = keep_testable_folds(examples, identity_folds(examples, n_folds, seed))
    description = f"{len(folds)} folds disjoint by {_identity_term(examples)}, {_trained_on(on_identities)}"
    return Protocol(examples, folds, description, on_identities, units=examples.identities, has_random_folds=True)


def for_averaging(examples: Examples, train_on: str | None, seed: int, fmr: float | None) -> Protocol:
    """Return the protocol whose models `fit` averages: balanced halves on small data, and else that of `for_target`."""
    protocol = cross_validation(examples, train_on, seed, allow_overlap=False)
    examples = protocol.examples
    if protocol.has_random_folds and _is_small(examples):
        halves = balanced_halves(examples, seed)
        if halves:
            description = _describe_halves(protocol, len(halves))
            return replace(protocol, folds=[single_fold(examples)], description=description, halves=halves, fmr=fmr)
    return for_target(protocol, fmr)


def _is_small(examples: Examples) -> bool:
    """Return whether the data is so small that models of different folds would differ much from their average."""
    identity_sizes = np.bincount(identities_in_tests(examples))
    n_with_same_pairs = (identity_sizes > 1).sum()
    degrees_of_freedom = np.maximum(identity_sizes - 1, 0).sum()
    width = examples.vectors.features.shape[1]
    return bool(n_with_same_pairs <= FEW_IDENTITIES or degrees_of_freedom < FEW_DEGREES_PER_COLUMN * width)


def _describe_halves(protocol: Protocol, n_halves: int) -> str:
    """Describe the out-of-bag test of models that were trained on halves."""
    training_data = "half of the identities"
    if protocol.examples.given_identities is None:
        training_data = "half of the likely identities"
    if not protocol.on_identities:
        training_data = f"the listed pairs of {training_data}"
    return (
        f"{n_halves} models were each trained on {training_data}, "
        "and each pair was scored only by models that saw neither of its identities"
    )


def for_target(protocol: Protocol, fmr: float | None) -> Protocol:
    """Return a cross-validation protocol for this target FMR. On large data, only its first fold is kept."""
    examples = protocol.examples
    if protocol.has_random_folds and _is_one_fold_enough(examples, fmr or DEFAULT_FMR):
        description = f"a fifth held out by {_identity_term(examples)}, {_trained_on(protocol.on_identities)}"
        return replace(protocol, folds=protocol.folds[:1], description=description, fmr=fmr)
    _note_untested_pairs(protocol)
    return replace(protocol, fmr=fmr)


def _is_one_fold_enough(examples: Examples, fmr: float) -> bool:
    """Return whether one fold both trains about as well as all the data, and has enough pairs to measure this FMR."""
    if examples.groups is not None:
        # Each group gets its own rates, and so needs all its pairs.
        return False
    identity_sizes = np.bincount(identities_in_tests(examples))
    width = examples.vectors.features.shape[1]
    has_many_identities = (identity_sizes > 1).sum() >= MANY_IDENTITIES
    has_many_rows = identity_sizes.sum() >= MANY_ROWS_PER_COLUMN * width
    if not (has_many_identities and has_many_rows):
        return False
    # A fold with a fifth of the identities has a twenty-fifth of the different pairs.
    n_different_in_fold = examples.n_different() / N_FOLDS**2
    return n_different_in_fold >= FEW_ERRORS / fmr


def _note_untested_pairs(protocol: Protocol) -> None:
    """Say how many listed pairs are in no test fold, if any."""
    pairs = protocol.examples.pairs
    if pairs is None:
        return
    n_tested = sum(len(fold.test_pairs) for fold in protocol.folds if fold.test_pairs is not None)
    n_untested = len(pairs) - n_tested
    if n_untested:
        note(
            "pairs-span-folds",
            f"{n_untested:,} of the {len(pairs):,} listed pairs span two folds, and so are in no test.",
        )


def seen_identities(examples: Examples, train_on: str | None, seed: int) -> Protocol:
    """Return the second protocol of the ECSL paper, whose tests are of the identities that were trained on.

    The pairs go to folds at random. A list's own folds are used instead if they share identities.
    """
    if train_on == "identities" or examples.sites is not None:
        conflicting = f"{option('train_on')} and {option('split_by')}"
        raise SamewiseError(f"{option('seen_identities')} trains on random pairs; leave out {conflicting}")
    if examples.pairs is None:
        pairs, same = sample_pairs(examples.identities, SEEN_IDENTITY_PAIRS, seed, examples.sessions)
        examples = replace(examples, pairs=pairs, same=same)

    if examples.folds is not None and _folds_share_identities(examples, examples.folds):
        folds = keep_testable_folds(examples, listed_folds(examples, examples.folds))
        description = f"{SEEN}: the list's {len(folds)} folds"
    else:
        folds = keep_testable_folds(examples, listed_folds(examples, _random_pair_folds(examples, seed)))
        description = f"{SEEN}: {len(folds)} folds of random pairs"

    warn(
        "tested-on-seen-identities",
        "the test pairs are of identities seen in training; these rates do not hold for new identities",
        is_personal=False,
    )
    return Protocol(examples, folds, description, on_identities=False, exhaustive=False, on_seen_identities=True)


def _folds_share_identities(examples: Examples, pair_folds: Labels) -> bool:
    """Return whether any identity is in the pairs of two folds."""
    folds = list(listed_folds(examples, pair_folds))
    return count_shared_identities(examples, folds) > 0


def _random_pair_folds(examples: Examples, seed: int) -> Labels:
    """Give each listed pair a random fold. Repeats of a pair share one, so that no pair both trains and tests."""
    pairs, _ = examples.listed
    _, pair_codes = np.unique(np.sort(pairs, axis=1), axis=0, return_inverse=True)
    fold_of_pair = deal_folds(pair_codes.ravel(), N_FOLDS, seed)
    fold_names = np.arange(1, N_FOLDS + 1).astype(str)
    return Labels(fold_of_pair, fold_names)


def for_testing(examples: Examples, fmr: float | None) -> Protocol:
    """Return the protocol for a scorer that needs no training: the sites, a list's folds, or else one fold of all."""
    if examples.folds is None:
        examples = with_likely_identities(examples, seed=0)

    candidates: Iterable[Fold]
    if examples.sites is not None:
        candidates = one_fold_per_site(examples, examples.sites)
    elif examples.folds is not None:
        candidates = listed_folds(examples, examples.folds)
    else:
        candidates = [single_fold(examples)]

    folds = keep_testable_folds(examples, candidates, min_folds=1)
    description = "nothing was trained on this data, so it was scored without cross-validation"
    return Protocol(examples, folds, description, fmr=fmr)


def for_calibration(examples: Examples, fmr: float | None) -> Protocol:
    """Return the protocol for the threshold of a scorer that needs no training: the sites, or else one fold of all.

    Unlike a test, this ignores a list's folds, and can do without same pairs.
    """
    if examples.has_same_pairs():
        return for_testing(replace(examples, folds=None), fmr)

    if examples.sites is None:
        candidates = [single_fold(examples)]
        requirement = "at least 2 identities"
        description = "every pair was scored, and all of them are different"
    else:
        candidates = list(one_fold_per_site(examples, examples.sites))
        requirement = "a site with at least 2 identities"
        description = "every pair within a site was scored, and all of them are different"

    # Sessions without same pairs were refused earlier, so here each row is an identity of its own.
    folds = [fold for fold in candidates if len(fold.test_rows) > 1]
    if not folds:
        raise SamewiseError(f"{examples.vectors.source}: there is too little to test on; that takes {requirement}")
    warn(
        "threshold-without-same-pairs",
        "no identity has two vectors, so the FNMR is unknown, and the model gives no probabilities",
        is_personal=False,
    )
    return Protocol(examples, folds, description, fmr=fmr)


def _identity_term(examples: Examples) -> str:
    """Return what a description calls the unit that is held out."""
    if examples.given_identities is None:
        return "likely identity"
    return "identity"


def _trained_on(on_identities: bool) -> str:
    """Return the words by which a description says which labels the models learned from."""
    if on_identities:
        return "trained on identities"
    return "trained on pairs"
