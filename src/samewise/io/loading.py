"""The last steps of reading any vector file: attach its labels, load and check its features, and say what was read."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from samewise.core.arrays import Texts, check_finite
from samewise.core.diagnostics import note
from samewise.core.errors import SamewiseError
from samewise.core.rows import StoredRows
from samewise.core.table_cells import check_cells, is_table, why_no_gaps
from samewise.core.texts import listed
from samewise.core.vectors import Vectors
from samewise.engine.resources import current, memory_budget
from samewise.engine.runner import in_threads, spans
from samewise.io.file_names import with_name_fields
from samewise.io.formats.npz import CHUNK_VALUES
from samewise.io.label_matching import LabelFile
from samewise.io.selection import Selection

MAX_SHARE_OF_MEMORY = 0.25
"""Features that need more of the memory budget stay on disk. That is slower, but leaves room to work on them."""


def finish_reading(
    vectors: Vectors, labels: LabelFile | None, left_out: Sequence[str], selection: Selection
) -> Vectors:
    """Label, check and load the vectors of a file. `left_out` names the columns that were not read."""
    if labels is not None:
        vectors = labels.attach(vectors)
    if selection.name_pattern is not None:
        vectors = with_name_fields(vectors, selection.name_pattern)
    _check_shape_and_labels(vectors)
    if not _stays_on_disk(vectors):
        vectors = _loaded(vectors, selection)
    announce(vectors, left_out, labels)
    return vectors


def announce(vectors: Vectors, left_out: Sequence[str], labels: LabelFile | None = None) -> None:
    """Say in a note what was read, and which columns were left out."""
    n_vectors, width = vectors.features.shape
    identity_count = "no"
    if vectors.identities is not None:
        distinct = set(vectors.identities.tolist()) - {""}
        identity_count = f"{len(distinct):,}"

    parts = [f"{vectors.source}: {n_vectors:,} vectors of width {width:,}, {identity_count} identities"]
    if left_out:
        parts.append(f"columns left out: {listed(left_out)}")
    if labels is not None:
        given = "identities" if labels.ids is None else "ids and identities"
        parts.append(f"{given} from {labels.source}")
    if isinstance(vectors.features, StoredRows):
        parts.append("the features stay on disk")
    note("vectors-read", "; ".join(parts))


def _check_shape_and_labels(vectors: Vectors) -> None:
    """Refuse an empty matrix, a row without an id, and identities that are written only on their first rows."""
    source = vectors.source
    shape = vectors.features.shape
    if 0 in shape:
        raise SamewiseError(f"{source}: it holds no vectors (its shape is {shape}); save it again")
    if vectors.ids is not None:
        lacks_id = vectors.ids == ""
        if lacks_id.any():
            raise SamewiseError(f"{source}: row {lacks_id.argmax()} (counting from 0) has no id; fill it in")
    if vectors.identities is not None:
        _refuse_identities_written_once(vectors.identities, source)


def _refuse_identities_written_once(identities: Texts, source: str) -> None:
    """Refuse identities that never repeat and mostly have empty cells below them.

    An empty identity means no label. But in a spreadsheet, people also write a name only on the first of its rows.
    """
    is_labelled = identities != ""
    if is_labelled.all() or not is_labelled[0]:
        return
    labelled_rows = np.flatnonzero(is_labelled)
    names = identities[labelled_rows].tolist()
    if len(names) < 2 or len(set(names)) < len(names):
        return
    rows_to_next_name = np.diff(labelled_rows, append=len(identities))
    n_with_blanks_below = np.count_nonzero(rows_to_next_name > 1)
    if n_with_blanks_below > len(names) / 2:
        raise SamewiseError(
            f'{source}: each identity, such as "{names[0]}", is on one row only, with empty cells below it; '
            'write it on each of its rows, and "unknown" on a row that has no label'
        )


def _stays_on_disk(vectors: Vectors) -> bool:
    """Return whether the features are too large to load, or are shards that a cluster's workers will read."""
    features = vectors.features
    if not isinstance(features, StoredRows):
        return False
    n_vectors, width = features.shape
    n_bytes = n_vectors * width * features.dtype.itemsize
    if n_bytes > MAX_SHARE_OF_MEMORY * memory_budget():
        return True
    is_sharded = not Path(vectors.source).is_file()
    return is_sharded and current().client is not None


def _loaded(vectors: Vectors, selection: Selection) -> Vectors:
    """Load the features into a writable array. Refuse unusable rows, unless a model is about to judge them itself."""
    features = vectors.features
    n_vectors, width = features.shape
    must_be_finite = not selection.for_model and not is_table(vectors)  # A table may have missing cells.

    matrix = np.empty(features.shape, features.dtype) if isinstance(features, StoredRows) else features

    def load(rows: slice) -> None:
        if isinstance(features, StoredRows):
            features.fill(rows.start, matrix[rows])
        if must_be_finite:
            check_finite(matrix[rows], vectors.source, range(rows.start, n_vectors))

    chunks = spans(n_vectors, CHUNK_VALUES // width)
    if isinstance(features, StoredRows) and not features.seekable:
        for chunk in chunks:
            load(chunk)
    else:
        list(in_threads(load, chunks))

    loaded = replace(vectors, features=np.require(matrix, requirements="W"))
    if is_table(loaded) and not selection.for_model:
        check_cells(loaded, why_no_gaps(loaded))
    return loaded
