"""Checking the samples and names that are given to a gallery, before its file is touched."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from samewise.core.arrays import Ints, text_array, working_dtype
from samewise.core.command import is_on_command_line, option
from samewise.core.errors import SamewiseError
from samewise.core.labels import as_text
from samewise.core.placeholders import are_placeholders
from samewise.core.vectors import Vectors
from samewise.model.model import Model
from samewise.prepare.examples import Examples, Labels
from samewise.prepare.samples import SEVERAL_FACES, can_be_enrolled, gather_samples, is_labelled, reasons_for


def named_samples(model: Model, name: Any, samples: Any, faces: str) -> Vectors:
    """Return the samples that can be enrolled, in memory and each with its identity. See `Gallery.enrol`."""
    if faces not in ("one", "central"):
        raise SamewiseError(f'to enrol, {option("faces")} must be one or central, not "{faces}"')
    if _is_one_name(name):
        examples = gather_samples(samples, None, model.expected_input, "samples")
        labels = _one_name_for_all(name, examples)
    else:
        examples = gather_samples(samples, name, model.expected_input, "samples")
        labels = _required_identities(examples)

    vectors = examples.vectors
    given_columns = vectors.columns
    if faces == "central":
        vectors = replace(vectors, columns={})  # This drops the column that marks the photos with rival faces.
    examples = replace(examples, vectors=vectors, given_identities=labels)
    kept_rows = np.flatnonzero(can_be_enrolled(examples, model.screen, "is not enrolled"))

    features = vectors.features[kept_rows].astype(working_dtype(vectors.features.dtype), copy=False)
    ids = None if vectors.ids is None else vectors.ids[kept_rows]
    identities = with_storable_names(labels).names[labels.codes[kept_rows]]
    columns = {heading: values[kept_rows] for heading, values in given_columns.items()}
    accepted = Vectors(features, ids, identities, columns, vectors.recipe, vectors.source, vectors.feature_names)
    return replace(accepted, skip_reasons=_why_left_out(examples, model, kept_rows))


def _why_left_out(examples: Examples, model: Model, kept_rows: Ints) -> dict[str, str]:
    """Return why each sample that is not enrolled was left out, by its id or else its position."""
    vectors = examples.vectors
    why_left_out = dict(vectors.skip_reasons)
    left_out = np.setdiff1d(np.arange(len(vectors)), kept_rows)
    if len(left_out) > 0:
        reasons = reasons_for(vectors, model.screen)
        has_name = is_labelled(examples)
        for row in left_out.tolist():
            reason_if_usable = SEVERAL_FACES if has_name[row] else "it has no name"
            why_left_out[str(vectors.names[row])] = reasons[row] or reason_if_usable
    return why_left_out


def checked_name(name: Any) -> str:
    """Return one name as the text that a gallery stores, in which 7, 7.0 and "7" are the same name."""
    text = ""
    if _is_one_name(name):
        text = storable(as_text(name))
    if not text:
        raise SamewiseError(f"a name is some text or a number, not {name!r}")
    return text


def checked_numbers(numbers: Any) -> list[int]:
    """Return one sample's number, or several, as a list without repeats."""
    if isinstance(numbers, set | frozenset | Iterator):
        numbers = list(numbers)
    array = np.atleast_1d(np.asarray(numbers))
    if array.ndim != 1 or (array.size > 0 and array.dtype.kind not in "iu"):
        raise SamewiseError(
            f"samples are named by their whole numbers, as `samples` lists them, not by {numbers!r:.60}"
        )
    return list(dict.fromkeys(array.tolist()))


def with_storable_names(labels: Labels) -> Labels:
    """Return the labels with their names spelt as a gallery stores them."""
    names = [storable(name) for name in labels.names.tolist()]
    return replace(labels, names=text_array(names))


def storable(text: str) -> str:
    """Escape any bytes that are not valid UTF-8. A file's name may hold them, and SQLite would refuse them."""
    return str(text).encode(errors="backslashreplace").decode()


def _is_one_name(name: Any) -> bool:
    """Return whether this is a single text or number, and neither None nor a collection of names."""
    if name is None or isinstance(name, Iterator):
        return False
    return isinstance(name, str | bytes) or not hasattr(name, "__len__")


def _one_name_for_all(name: Any, examples: Examples) -> Labels:
    """Label every sample with one name, unless the samples say that they are of several identities."""
    own_identities = examples.given_identities
    if own_identities is not None:
        n_identities = np.count_nonzero(~are_placeholders(own_identities.names))
        if n_identities > 1:
            raise SamewiseError(
                f"{examples.vectors.source} has {n_identities:,} identities of its own, so they cannot all be "
                f'"{name}"; leave out {option("name")} to enrol each under its own, or give only the samples of one'
            )
    codes = np.zeros(len(examples.vectors), np.int64)
    return Labels(codes, text_array([checked_name(name)]))


def _required_identities(examples: Examples) -> Labels:
    """Return the identities of the samples, or raise an error that says how to give them."""
    if examples.given_identities is not None:
        return examples.given_identities
    ways = "a name for each sample"
    if is_on_command_line():
        ways = f"{option('identity_column')}, {option('labels')}, {option('name_pattern')}, or a subfolder for each"
    raise SamewiseError(
        f"{examples.vectors.source}: nothing says whose samples these are; give {option('name')} if all are of one "
        f"identity, or else {ways}"
    )
