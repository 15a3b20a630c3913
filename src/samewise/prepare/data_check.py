"""The one check that data passes before it is learned from or measured on.

It leaves out the rows, columns and pairs that would bias the error rates, and says so. Clean data passes unchanged, and
gets no message. This module orders the steps, most of which have a module of their own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from samewise.core.arrays import Bools, Floats, is_blank
from samewise.core.diagnostics import warn
from samewise.core.table_cells import count_gaps, is_table
from samewise.core.unusable import ALL_ZERO, MAX_MISSING_SHARE, MOSTLY_MISSING
from samewise.prepare.copies import without_copies
from samewise.prepare.examples import Examples
from samewise.prepare.failures import blank_rows, is_dense, sample_of
from samewise.prepare.leaks import without_leaks
from samewise.prepare.leaving_out import without_identities, without_rows
from samewise.prepare.missing_cells import refuse_codes, with_found_codes_as_gaps
from samewise.prepare.pair_checks import without_contradictions, without_repeats, without_self_pairs
from samewise.prepare.spellings import with_spellings_joined
from samewise.prepare.units import OVERSIZED, oversized_rows, warn_of_unlike_units
from samewise.prepare.unlabelled_rows import without_catch_alls, without_unlabelled


@dataclass(frozen=True, eq=False)
class Checked:
    """The result of the data check.

    Attributes
    ----------
    examples : Examples
        The data without the rows, columns and pairs that would bias the rates.
    dense : bool
        Whether an all-zero vector among such data is a failed embedding.
    """

    examples: Examples
    dense: bool


def check_data(
    examples: Examples, skip_identities: Any, *, minding_units: Sequence[str] = (), known_dense: bool = False
) -> Checked:
    """Leave out whatever would bias the rates, and refuse data that cannot be put right.

    Parameters
    ----------
    examples : Examples
        The data, as `gather` gives it.
    skip_identities
        One identity or several whose rows are left out, or None.
    minding_units : sequence of str
        The names of the methods whose result depends on the columns' units.
    known_dense : bool
        Whether a saved model takes all-zero vectors for failures, whatever this data looks like.
    """
    # A saved model has screened its data by its own ranges, so some steps are only for training data.
    is_training_data = not examples.for_model

    examples = without_identities(examples.labelled(), skip_identities)
    examples = without_unlabelled(examples)
    if is_training_data:
        examples = _without_mostly_missing(examples)
    examples = without_leaks(examples)  # A leaking column would hide copies and failures, so it goes before them.

    sample = sample_of(examples.vectors.features)
    if is_training_data:
        examples, sample = _without_wild_values(examples, sample)

    dense = known_dense or is_dense(sample)
    if dense:
        examples = _without_failures(examples, sample)
    sample = sample[~is_blank(sample)]

    examples = with_spellings_joined(examples, sample)
    examples = without_catch_alls(examples, sample)
    examples = without_contradictions(examples)
    examples = without_copies(examples, sample, dense)
    examples = without_self_pairs(examples)
    examples = without_repeats(examples)
    if minding_units:
        warn_of_unlike_units(examples.vectors, sample, minding_units)
    return Checked(examples.labelled(), dense)


def check_unlabelled(examples: Examples) -> Checked:
    """Do the part of `check_data` that needs no labels, for training data. It leaves out the unusable rows."""
    examples = _without_mostly_missing(examples)
    examples, sample = _without_wild_values(examples, sample_of(examples.vectors.features))
    dense = is_dense(sample)
    if dense:
        examples = _without_failures(examples, sample)
    return Checked(examples, dense)


def without_oversized(examples: Examples, sample: Floats) -> Examples:
    """Leave out the rows that are far larger than the rest, since they would widen a model's ranges to take them in."""
    if examples.vectors.recipe is not None:  # Vectors that Samewise made from photos are all in one unit.
        return examples
    is_oversized = oversized_rows(examples.vectors.features, sample)
    return _without_unusable(examples, is_oversized, OVERSIZED)


def _without_wild_values(examples: Examples, sample: Floats) -> tuple[Examples, Floats]:
    """Refuse any code for a missing cell, and leave out the oversized rows. Also return a sample of what remains."""
    refuse_codes(examples.vectors, sample)
    kept = without_oversized(examples, sample)
    if len(kept.vectors) < len(examples.vectors):
        sample = sample_of(kept.vectors.features)
    return kept, sample


def _without_failures(examples: Examples, sample: Floats) -> Examples:
    """Leave out the all-zero rows of dense vectors."""
    return _without_unusable(examples, blank_rows(examples.vectors.features, sample), ALL_ZERO)


def _without_mostly_missing(examples: Examples) -> Examples:
    """Take a table's codes, such as -999, for missing cells. Then leave out the rows that lack most of their cells."""
    if not is_table(examples.vectors):
        return examples
    examples = replace(examples, vectors=with_found_codes_as_gaps(examples.vectors))
    gaps_per_row, cells_per_row = count_gaps(examples.vectors)
    is_mostly_missing = gaps_per_row > MAX_MISSING_SHARE * cells_per_row
    return _without_unusable(examples, is_mostly_missing, MOSTLY_MISSING)


def _without_unusable(examples: Examples, is_unusable: Bools, reason: str) -> Examples:
    """Leave out some rows with a warning that gives the reason, and count them in `n_unusable`."""
    if not is_unusable.any():
        return examples
    vectors = examples.vectors
    first_row = is_unusable.argmax()
    example = f"row {first_row}"
    if vectors.ids is not None:
        example = f'"{vectors.ids[first_row]}"'

    n_unusable = int(is_unusable[: examples.n_samples].sum())
    subject = f"{n_unusable:,} of {examples.n_samples:,} vectors"
    outcome = f"are left out, and count in no rate. For each, {reason}"
    warn(
        "unusable-vectors-left-out",
        f"{vectors.source}: {subject}, such as {example}, {outcome}",
        anonymous_text=f"{subject} {outcome}",
    )
    examples = replace(examples, n_unusable=examples.n_unusable + n_unusable)
    return without_rows(examples, is_unusable)
