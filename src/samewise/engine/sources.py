"""From what a caller passes (an array, table, tensor, memory map or Dask array) to rows that a pass can read."""

import mmap
import os
import secrets
import shutil
import sys
import tempfile
import weakref
from pathlib import Path
from typing import Any

import numpy as np

from samewise.core.arrays import Floats, Ints, as_matrix, check_finite
from samewise.core.command import track
from samewise.core.errors import SamewiseError
from samewise.core.files import OWNER_ONLY, add_scratch, remove_scratch
from samewise.core.rows import FileRows, Rows, StoredRows
from samewise.engine.devices import check_precision
from samewise.engine.resources import current, memory_budget, show_size
from samewise.engine.runner import chunks, each_in_threads, spans

MAPS_PER_BUDGET = 4
"""A memory map is read in pieces unless so many copies of it would fit in the budget. A map that is used as an array is
quicker, but its pages stay in memory beside whatever is computed from them."""

DECODED_PARTS_PER_BUDGET = 8
"""Compressed rows are decoded in parts, of which so many would fit in the budget. That leaves room for the decoder's
own copies."""


class DaskRows(StoredRows):
    """The rows of a Dask array. Its blocks stay with the workers.

    Attributes
    ----------
    array : dask.array.Array
        The array, of shape (n, d).
    client : distributed.Client or None
        The client that computes its blocks. With None, Dask's own threads do.
    """

    def __init__(self, array: Any) -> None:
        is_xarray = hasattr(type(array), "dims")
        if is_xarray:
            array = array.data  # The wrapper has indexing rules of its own.
        _check_dask_array(array)
        self.array = array
        self.shape = array.shape
        self.dtype = array.dtype
        self.client = current().client
        if self.client is None:
            self.client = _default_client()

    def _read(self, rows: Ints) -> Floats:
        return self.array[rows].compute(scheduler=self.client)


def lives_elsewhere(values: Any) -> bool:
    """Return whether `values` are rows that must be read in pieces, and never loaded whole."""
    return isinstance(values, StoredRows) or _is_dask_collection(values) or _is_map_to_stream(values)


def as_rows(values: Any, name: str = "X") -> Rows:
    """Return a caller's vectors as an (n, d) array, or as stored rows if they live elsewhere.

    An array is checked here for NaN and infinity. Stored rows are checked as they are read. `name` is what an error
    calls the vectors.
    """
    rows = _as_stored_rows(values) if lives_elsewhere(values) else _as_finite_matrix(values, name)
    check_precision(rows.dtype)
    return rows


def cluster_for(rows: Rows) -> Any:
    """Return the Dask client that should run passes over `rows`, or None if this machine should."""
    if isinstance(rows, DaskRows):
        return rows.client
    return current().client


def _as_finite_matrix(values: Any, name: str) -> Rows:
    matrix = as_matrix(values, name)

    def check_chunk(chunk: slice) -> None:
        check_finite(matrix[chunk], name, range(chunk.start, chunk.stop))

    each_in_threads(check_chunk, chunks(*matrix.shape))
    return matrix


def _as_stored_rows(values: Any) -> Rows:
    if isinstance(values, np.memmap):
        n_rows, width = values.shape
        return FileRows(Path(str(values.filename)), values.offset, (n_rows, width), values.dtype)
    if not isinstance(values, StoredRows):
        return DaskRows(values)
    # A cluster's workers could not see a scratch copy on this machine, so they decode the rows themselves.
    if values.seekable or current().client is not None:
        return values
    return _copy_to_scratch(values)


def _check_dask_array(array: Any) -> None:
    """Refuse a Dask collection unless it is a matrix of real numbers, of known shape, in plain NumPy blocks."""
    if not hasattr(type(array), "blocks"):
        raise SamewiseError(
            "of Dask's collections only an array can be read in pieces; compute this one, or give a table's "
            "feature columns as `table[columns].to_dask_array(lengths=True)`"
        )
    if array.dtype.kind not in "fiub":
        raise SamewiseError(f"a Dask array must hold real numbers, not {array.dtype}; convert it with astype")
    if array.ndim != 2 or np.isnan(array.shape).any():
        raise SamewiseError("a Dask array must be 2-D and of known shape; call compute_chunk_sizes() on it")

    from dask.array.utils import meta_from_array

    empty_block = meta_from_array(array)
    if not isinstance(empty_block, np.ndarray) or np.ma.isMaskedArray(empty_block):
        raise SamewiseError(
            f"a Dask array's blocks must be plain NumPy arrays, not {type(empty_block).__name__}; "
            "convert them with map_blocks"
        )


def _default_client() -> Any:
    """Return Dask's default client, or None if there is none."""
    # Dask arrays can be installed without `distributed`. Until that is imported, no client can exist.
    distributed = sys.modules.get("distributed")
    if distributed is None:
        return None
    try:
        return distributed.default_client()
    except ValueError:
        return None


def _is_dask_collection(values: Any) -> bool:
    # An xarray has this method even if its values are in memory. It then returns None.
    return hasattr(values, "__dask_graph__") and values.__dask_graph__() is not None


def _is_map_to_stream(values: Any) -> bool:
    """Return whether `values` is a memory map that can be, and should be, read from its file in pieces."""
    if not isinstance(values, np.memmap) or not values.filename:
        return False
    is_whole_map = isinstance(values.base, mmap.mmap)  # A slice of a map reports the offset of the whole.
    may_differ_from_file = values.mode == "c"  # Copy on write.
    is_row_major_matrix = values.ndim == 2 and values.flags.c_contiguous
    if not is_whole_map or may_differ_from_file or not is_row_major_matrix:
        return False
    if current().client is not None:
        return True
    return values.nbytes > memory_budget() // MAPS_PER_BUDGET


def _copy_to_scratch(rows: StoredRows) -> FileRows:
    """Decode compressed rows once into a plain file, in which passes can seek. The file lives as long as the result."""
    row_bytes = rows.shape[1] * rows.dtype.itemsize
    needed_bytes = len(rows) * row_bytes
    folder = tempfile.gettempdir()
    free_bytes = shutil.disk_usage(folder).free
    advice = "free some space, or set TMPDIR to a larger disk"
    if needed_bytes > free_bytes:
        raise SamewiseError(
            f"a scratch copy needs {show_size(needed_bytes)}, but {folder} has {show_size(free_bytes)}; {advice}"
        )

    # Removal is arranged before the file is made, so that no interruption can leave it behind.
    path = Path(folder, f"samewise-{secrets.token_hex(8)}")
    copy = FileRows(path, 0, rows.shape, rows.dtype)
    add_scratch(path)
    remove_file = weakref.finalize(copy, remove_scratch, path)

    rows_per_part = memory_budget() // DECODED_PARTS_PER_BUDGET // row_bytes
    try:
        with open(path, "xb", opener=_open_for_owner_only) as file:
            for part in track(spans(len(rows), rows_per_part), "Decoding"):
                file.write(np.ascontiguousarray(rows[part]).data)
    except OSError as error:
        remove_file()
        raise SamewiseError(f"cannot write a scratch copy in {folder}: {error.strerror}; {advice}") from error
    return copy


def _open_for_owner_only(path: str, flags: int) -> int:
    return os.open(path, flags, mode=OWNER_ONLY)
