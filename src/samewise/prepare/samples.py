"""The samples that are given to a saved model, and which of them it cannot judge.

Several functions take a `fate`. It says what the job does with an unusable sample, in words that complete the sentence
"Such a sample ...".
"""

from dataclasses import replace
from typing import Any

import numpy as np

from samewise.core.arrays import Bools, Ints, text_array
from samewise.core.command import option
from samewise.core.diagnostics import note, warn
from samewise.core.errors import SamewiseError, UnusableSampleError
from samewise.core.placeholders import are_placeholders
from samewise.core.texts import listed
from samewise.core.unusable import RIVAL_FACES, Screen
from samewise.core.vectors import Vectors
from samewise.prepare.conversion import Expected
from samewise.prepare.examples import Examples, gather
from samewise.prepare.failures import flagged_rows

NEVER_MATCHES = "matches nothing"
"""The fate of an unusable sample in verification and in search."""

SEVERAL_FACES = "it shows several faces of similar size"


def gather_samples(samples: Any, identities: Any, expected: Expected, name: str) -> Examples:
    """Return samples as a model takes them, with any identities. Unlike `gather`, this refuses an empty set."""
    examples = gather(samples, identities, expected=expected, name=name)
    if len(examples.vectors) == 0:
        raise SamewiseError(f"{examples.vectors.source}: there are no vectors")
    return examples


def reasons_for(vectors: Vectors, screen: Screen, unusable: Bools | None = None) -> list[str | None]:
    """Return why each row cannot be judged, or None for a row that can.

    A caller that already knows which rows are `unusable` can pass them, to save a pass over the vectors.
    """
    if unusable is None:
        unusable = flagged_rows(vectors.features, screen.unusable)
    reasons: list[str | None] = [None] * len(vectors)
    for row in np.flatnonzero(unusable).tolist():
        reasons[row] = _why_unusable(vectors, screen, row)
    return reasons


def unusable_rows(vectors: Vectors, screen: Screen, fate: str) -> Bools:
    """Return which rows cannot be judged, and warn of what becomes of them."""
    is_unusable = flagged_rows(vectors.features, screen.unusable)
    warn_of_unusable(vectors, screen, is_unusable, fate)
    return is_unusable


def usable_rows(vectors: Vectors, screen: Screen, fate: str) -> Ints:
    """Return the numbers of the rows that can be judged, and warn of the others. Raise an error if there is none."""
    is_unusable = flagged_rows(vectors.features, screen.unusable)
    if is_unusable.all():
        raise _unusable_error("no sample can be used", vectors, screen, example_row=0)
    warn_of_unusable(vectors, screen, is_unusable, fate)
    return np.flatnonzero(~is_unusable)


def warn_of_unusable(vectors: Vectors, screen: Screen, unusable: Bools, fate: str) -> None:
    """If any row is unusable, give a warning with their count and the first one's reason."""
    if not unusable.any():
        return
    first_row = int(unusable.argmax())
    reason = _why_unusable(vectors, screen, first_row)
    finding = f"{unusable.sum():,} of {len(vectors):,} samples cannot be judged"
    warn(
        "unusable-samples",
        f"{vectors.source}: {finding} ({_describe_row(vectors, first_row)}: {reason}). Such a sample {fate}",
        anonymous_text=f"{finding}. Such a sample {fate}",
    )


def with_rows_for_skipped(vectors: Vectors) -> Vectors:
    """Add a row of NaN for each photo that gave no vector. A pair that names it is then unusable, and not an error."""
    if not vectors.skipped_ids:
        return vectors
    width = vectors.features.shape[1]
    empty_rows = np.full((len(vectors.skipped_ids), width), np.nan, np.float32)
    features = np.concatenate([vectors.features[:], empty_rows])
    ids = text_array([*vectors.names.tolist(), *vectors.skipped_ids])
    return replace(vectors, features=features, ids=ids, identities=None, columns={}, skipped_ids=())


def is_labelled(examples: Examples) -> Bools:
    """Return which rows have an identity that is not a placeholder, such as -1 or "unknown"."""
    identities = examples.given_identities
    if identities is None:
        return np.zeros(len(examples.vectors), bool)
    is_placeholder = are_placeholders(identities.names)
    return ~is_placeholder[identities.codes]


def can_be_enrolled(examples: Examples, screen: Screen, fate: str) -> Bools:
    """Return which rows are usable and have a certain identity. Raise an error if there is none.

    The examples must have identities. A diagnostic says why any row is left out.
    """
    vectors = examples.vectors
    is_usable = np.zeros(len(vectors), bool)
    is_usable[usable_rows(vectors, screen, fate)] = True
    has_real_name = _check_names(examples)
    has_certain_identity = _check_rival_faces(vectors, has_real_name)

    can_enrol = is_usable & has_certain_identity
    if not can_enrol.any():
        first_certain_row = int(has_certain_identity.argmax())
        raise _unusable_error("no sample whose identity is certain can be used", vectors, screen, first_certain_row)
    return can_enrol


def _check_names(examples: Examples) -> Bools:
    """Return which rows have a real name, and note the placeholders. Raise an error if all are placeholders."""
    identities = examples.given_identities
    assert identities is not None
    has_real_name = is_labelled(examples)
    if has_real_name.all():
        return has_real_name

    source = examples.vectors.source
    placeholder_codes = np.unique(identities.codes[~has_real_name])
    placeholders = listed(identities.names[placeholder_codes].tolist())
    if not has_real_name.any():
        raise SamewiseError(f'{source}: the name {placeholders} means "no label"; give a real name')
    n_left_out = np.count_nonzero(~has_real_name)
    note(
        "placeholder-not-enrolled",
        f'{source}: left out {n_left_out:,} samples named {placeholders}, which means "no label".',
    )
    return has_real_name


def _check_rival_faces(vectors: Vectors, is_candidate: Bools) -> Bools:
    """Return the candidate rows whose photo shows no rival face, and warn of the others.

    The face that was taken from a photo of several people may be a bystander's, who would then be accepted under the
    subject's name.
    """
    if RIVAL_FACES not in vectors.columns:
        return is_candidate
    is_ambiguous = is_candidate & (vectors.columns[RIVAL_FACES] != "0")
    if not is_ambiguous.any():
        return is_candidate

    photos = listed(vectors.names[is_ambiguous].tolist())
    problem = f"{vectors.source}: it is unclear whose face is meant in {photos}, where several are of similar size"
    advice = f"crop the photo, list it in a table with a box round the face, or give {option('faces', 'central')}"
    if is_ambiguous[is_candidate].all():
        raise UnusableSampleError(f"{problem}; {advice}", SEVERAL_FACES)
    warn("ambiguous-face-not-enrolled", f"{problem}. Such a photo is left out; to use it, {advice}")
    return is_candidate & ~is_ambiguous


def _why_unusable(vectors: Vectors, screen: Screen, row: int) -> str:
    """Return why an unusable row is so. If it stands for a skipped photo, that is why the photo was skipped."""
    if vectors.ids is not None and vectors.ids[row] in vectors.skip_reasons:
        return vectors.skip_reasons[vectors.ids[row]]
    vector = vectors.features[row : row + 1][0]  # Rows on disk cannot be indexed by a single number.
    return screen.reason(vector.astype(np.float64))


def _unusable_error(problem: str, vectors: Vectors, screen: Screen, example_row: int) -> UnusableSampleError:
    """Return an error that gives one unusable row, with its reason, as an example of the problem."""
    reason = _why_unusable(vectors, screen, example_row)
    example = f"{_describe_row(vectors, example_row)}: {reason}"
    return UnusableSampleError(f"{vectors.source}: {problem} ({example})", reason)


def _describe_row(vectors: Vectors, row: int) -> str:
    if vectors.ids is None:
        return f"row {row}, counting from 0"
    return f'"{vectors.ids[row]}"'
