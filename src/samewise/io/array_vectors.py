"""Vectors from a file of named arrays: which array holds the features, and whether its samples are rows or columns."""

from dataclasses import replace
from typing import Any

import numpy as np

from samewise.core.arrays import Texts, is_flat, matrix_shape, text_array
from samewise.core.command import option
from samewise.core.diagnostics import note
from samewise.core.errors import SamewiseError
from samewise.core.labels import as_texts
from samewise.core.rows import StoredRows
from samewise.core.texts import COLUMN_NAME, MAX_QUOTED_LENGTH, heading_key, listed
from samewise.core.vectors import Vectors
from samewise.io.file_names import field_names, identities_from_folders
from samewise.io.formats.guards import NamedArrays
from samewise.io.label_matching import LabelFile
from samewise.io.loading import finish_reading
from samewise.io.selection import DEFAULT_IDENTITY_HEADINGS, Roles, Selection

DEFAULT_MATRIX = "features"
MAX_ARRAYS_DESCRIBED = 6
"""A message gives the shapes of this many arrays, which keeps it short for a file that has one array a sample."""
N_IDS_SHOWN = 12
"""A message about the order of ids shows this many, so that numbered ids get from 9 to 10."""


def vectors_from_arrays(content: NamedArrays, selection: Selection, labels: LabelFile | None, source: str) -> Vectors:
    """Return the vectors in a file of arrays. Each other array that has one value a sample becomes a column."""
    arrays = {name: _squeezed(array) for name, array in content.arrays.items()}
    _check_unread_variables(content, selection, labels, source)
    if selection.variable is None and _is_one_array_a_sample(arrays):
        content = _stacked(arrays)
        arrays = dict(content.arrays)

    matrix_name = _find_matrix(arrays, selection.variable, source)
    features = arrays.pop(matrix_name)
    if selection.named_columns and (not arrays or content.ids_are_paths):
        raise SamewiseError(
            f"{source}: it has no named columns, so no {listed(selection.named_columns)}; "
            f"give identities and other columns in a table with {option('labels')}, or use Parquet or a table"
        )
    if content.is_native:
        # Samewise saves its own under the plurals. An array named "id" beside them is one of the user's columns.
        selection = replace(selection, id_headings=("ids", "id"), identity_headings=("identities", "identity"))
    roles = selection.roles(list(arrays), source)
    other_arrays = list(arrays.values())

    if content.may_be_transposed:
        counts = _possible_sample_counts(roles, other_arrays, labels)
        if not counts and _is_laid_out_as_npz(content, matrix_name, features.shape):
            counts = {len(features)}
        samples_in = selection.samples_in or _infer_samples_in(features.shape, counts, f'{source}: "{matrix_name}"')
        if samples_in != "rows":
            features = features.T

    roles = _keeping_all_that_fit(roles, other_arrays, len(features))
    vectors = _assemble(features, other_arrays, roles, source)
    vectors = _with_metadata(vectors, content)
    if content.ids_are_paths:
        vectors = _with_folders_as_identities(vectors, selection, labels)
    return finish_reading(vectors, labels, roles.left_out, selection)


def _squeezed(array: Any) -> Any:
    """Return an array of three or more axes as a matrix, if its extra axes have length 1."""
    if len(array.shape) <= 2:
        return array
    shape = matrix_shape(array.shape)
    if shape is None:
        return array
    return array.reshape(shape)


def _check_unread_variables(content: NamedArrays, selection: Selection, labels: LabelFile | None, source: str) -> None:
    """Refuse a MATLAB file if a variable that cannot be read may be the features, or is meant to give labels."""
    if not content.unread:
        return
    label_keys = _wanted_label_keys(selection, labels)
    has_features = (selection.variable or DEFAULT_MATRIX) in content.arrays
    sizes = [array.nbytes for array in content.arrays.values() if array.dtype != object]
    largest_size = max(sizes, default=0)
    as_matrix = "as one real matrix, by full, cell2mat or save -struct"

    for name, size in content.unread.items():
        quoted_name = name[:MAX_QUOTED_LENGTH]
        problem = f'{source}: the MATLAB variable "{quoted_name}" is not read'
        if heading_key(name) in label_keys:
            raise SamewiseError(f"{problem}; save labels as numbers, or as cellstr({quoted_name})")
        if name == selection.variable:
            raise SamewiseError(f"{problem}; save the vectors {as_matrix}")
        if not has_features and size > largest_size / 2:  # A smaller variable is taken to hold settings.
            advice = f"if it holds the vectors, save them {as_matrix}; if not, name them with {option('variable')}"
            raise SamewiseError(f"{problem}; {advice}")
    note(
        "matlab-variables-not-read",
        f"{source}: {listed(list(content.unread))} cannot be read; if one holds labels, save it through cellstr",
    )


def _wanted_label_keys(selection: Selection, labels: LabelFile | None) -> set[str]:
    """Return the keys of the names of the arrays that would be read as ids, identities or kept columns."""
    names = [selection.id_column or "ids", *selection.keep]
    if labels is None:
        names += DEFAULT_IDENTITY_HEADINGS
        if selection.identity_column:
            names.append(selection.identity_column)
    return {heading_key(name) for name in names}


def _is_one_array_a_sample(arrays: dict[str, Any]) -> bool:
    """Return whether the arrays are vectors named by their ids, as `np.savez(path, **vectors_by_id)` writes them."""
    if len(arrays) < 2:
        return False
    for array in arrays.values():
        if not isinstance(array, np.ndarray) or array.dtype.kind != "f" or not is_flat(array):
            return False
    shapes = {array.shape for array in arrays.values()}
    has_column_name = any(COLUMN_NAME.fullmatch(heading_key(name)) for name in arrays)
    return len(shapes) == 1 and not has_column_name


def _stacked(vectors_by_id: dict[str, Any]) -> NamedArrays:
    ids = np.array(list(vectors_by_id), object)
    features = np.stack([vector.ravel() for vector in vectors_by_id.values()])
    return NamedArrays({DEFAULT_MATRIX: features, "ids": ids}, ids_are_paths=True)


def _find_matrix(arrays: dict[str, Any], variable: str | None, source: str) -> str:
    """Return the name of the array that was asked for, or else "features", or else the only matrix's."""
    matrices = [name for name, array in arrays.items() if len(array.shape) == 2 and array.dtype.kind in "fiub"]
    wanted = variable or DEFAULT_MATRIX
    if wanted in matrices:
        return wanted

    # A single row or column is how MATLAB stores a list.
    candidates = [name for name in matrices if min(arrays[name].shape) > 1]
    if variable is None and len(candidates) == 1:
        return candidates[0]
    if candidates:
        raise SamewiseError(f"{source}: choose the features with {option('variable')}, from {listed(candidates)}")
    descriptions = [f"{name} {array.shape}" for name, array in arrays.items()]
    held = ", ".join(descriptions[:MAX_ARRAYS_DESCRIBED]) or "no plain arrays"
    raise SamewiseError(f'{source}: no matrix of numbers ({held}); save one vector a row as "features"')


def _possible_sample_counts(roles: Roles, arrays: list[Any], labels: LabelFile | None) -> set[int]:
    """Return the lengths of the ids and identities, or else the label file's, or else those of all flat arrays."""
    counts = {arrays[position].size for position in (roles.id, roles.identity) if position is not None}
    if counts:
        return counts
    if labels is not None:
        return {len(labels.identities)}
    return {array.size for array in arrays if is_flat(array)}


def _is_laid_out_as_npz(content: NamedArrays, matrix_name: str, shape: tuple[int, int]) -> bool:
    """Return whether SciPy saved a tall matrix as "features". As in an .npz file, each row is then a sample."""
    n_rows, n_columns = shape
    return content.from_python and matrix_name == DEFAULT_MATRIX and n_rows > n_columns


def _infer_samples_in(shape: tuple[int, int], counts: set[int], place: str) -> str:
    """Return "rows" or "columns", whichever alone is as many as one of the `counts`."""
    n_rows, n_columns = shape
    if n_rows in counts and n_columns not in counts:
        return "rows"
    if n_columns in counts and n_rows not in counts:
        return "columns"
    raise SamewiseError(
        f"{place} is {n_rows:,} x {n_columns:,}, and no labels tell how the samples lie; "
        f"give {option('samples_in', 'rows')} or {option('samples_in', 'columns')}"
    )


def _has_one_value_a_sample(array: Any, n_samples: int) -> bool:
    return is_flat(array) and array.size == n_samples


def _keeping_all_that_fit(roles: Roles, arrays: list[Any], n_samples: int) -> Roles:
    """Keep every free array that has one value a sample. No array beside the matrix is a feature."""
    fitting = [position for position in roles.free if _has_one_value_a_sample(arrays[position], n_samples)]
    return replace(roles, kept=sorted({*roles.kept, *fitting}), features=[])


def _assemble(features: Any, arrays: list[Any], roles: Roles, source: str) -> Vectors:
    """Join the matrix to the arrays that give its ids, identities and kept columns."""
    n_samples = len(features)

    def read_texts(position: int) -> Texts:
        array = arrays[position]
        if not _has_one_value_a_sample(array, n_samples):
            raise SamewiseError(
                f'{source}: {n_samples:,} vectors, but "{roles.headings[position]}" has shape {array.shape}; '
                "give one value for each vector"
            )
        return as_texts(array.ravel())

    if not isinstance(features, StoredRows):
        features = np.ascontiguousarray(features)
    return roles.vectors(features, read_texts, source)


def _with_metadata(vectors: Vectors, content: NamedArrays) -> Vectors:
    """Add what Samewise's own files record about how the vectors were made."""
    return replace(
        vectors,
        recipe=content.recipe,
        feature_names=content.feature_names,
        skipped_ids=tuple(content.skipped),
        skip_reasons=content.skipped,
        skipped_identities=content.skipped_identities,
    )


def _with_folders_as_identities(vectors: Vectors, selection: Selection, labels: LabelFile | None) -> Vectors:
    """Take the identities from the folders in the ids, unless a label file or a name pattern will give them."""
    if labels is not None:
        if labels.ids is None:
            _refuse_ambiguous_order(vectors.names.tolist(), labels)
        return vectors
    if "identity" in field_names(selection.name_pattern):
        return vectors
    identities = identities_from_folders(vectors.names.tolist(), vectors.source)
    if identities is None:
        return replace(vectors, identities=None)
    return replace(vectors, identities=text_array(identities))


def _refuse_ambiguous_order(ids: list[str], labels: LabelFile) -> None:
    """Refuse labels without ids, if it matters whether they follow the samples as read or in alphabetical order.

    The two orders differ for numbered files, since "10" comes before "2" in the alphabet.
    """
    alphabetical_order = sorted(range(len(ids)), key=ids.__getitem__)
    identities = labels.identities[-len(ids) :]  # The first line may be a header.
    if len(identities) == len(ids) and (identities[alphabetical_order] != identities).any():
        raise SamewiseError(
            f"{labels.source} has no ids, so its lines may follow the samples in the alphabet's order or in this one: "
            f"{listed(ids, N_IDS_SHOWN)}; put each sample's name before its identity"
        )
