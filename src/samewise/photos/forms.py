"""The forms in which a caller may hold photos, and how photos are told from vectors."""

import os
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from samewise.core.arrays import as_array
from samewise.core.errors import SamewiseError
from samewise.core.rows import StoredRows
from samewise.io.dataframes import is_frame

BYTES_TYPES = bytes | bytearray | memoryview

_TABLE_SUFFIX = re.compile(r"\.(csv|tsv|txt|xls[xm]?|ods|parquet|jsonl?)(\.gz)?$", re.IGNORECASE)
_OBJECT_AND_TEXT_KINDS = ("O", "U")
"""The kinds of NumPy dtype whose items may be paths or images."""


def is_path(value: Any) -> bool:
    """Return whether a value is a string or a path object."""
    return isinstance(value, str | os.PathLike)


def is_pil_image(value: Any) -> bool:
    """Recognise a PIL image without importing Pillow."""
    return hasattr(value, "getexif")


def is_open_file(value: Any) -> bool:
    """Return whether a value can be read like a file. Rows on disk have a method `read` too, but are no file."""
    return hasattr(value, "read") and not isinstance(value, StoredRows)


def is_array(value: Any) -> bool:
    """Recognise a NumPy array or a PyTorch tensor, without importing PyTorch."""
    if isinstance(value, np.ndarray):
        return True
    return hasattr(value, "detach") and hasattr(value, "ndim")


def is_one_photo(value: Any) -> bool:
    """Return whether a value is a single photo, and not several.

    An array is a single photo unless it is a batch of photos, or holds paths.
    """
    if is_array(value):
        return value.ndim in (2, 3) and as_array(value).dtype.kind not in _OBJECT_AND_TEXT_KINDS
    return is_path(value) or isinstance(value, BYTES_TYPES) or is_pil_image(value) or is_open_file(value)


def lists_photos(value: Any) -> bool:
    """Return whether what was given as photos is a table that lists them, and not a photo or a folder."""
    if is_frame(value):
        return True
    if not is_path(value):
        return False
    has_table_suffix = _TABLE_SUFFIX.search(os.fspath(value)) is not None
    return has_table_suffix and os.path.isfile(value)


def are_photos(values: Any, width: int | None, name: str) -> bool:
    """Return whether the input of a model is photos, and not vectors.

    Parameters
    ----------
    values
        One sample or several, in any form.
    width : int or None
        The width of the model's vectors if it was trained on photos, and otherwise None.
    name : str
        What an error calls the values.
    """
    if isinstance(values, Mapping):
        # Texts are no paths here, since a row of a table may come as a mapping too.
        return not any(map(is_path, values.values())) and _starts_with_photo(values.values(), width, name)
    if _is_sequence_of_objects(values):
        return _starts_with_photo(values, width, name)
    if is_array(values):
        return _holds_pixels(values, width, name)
    if values is None or hasattr(values, "shape"):
        return False
    return is_one_photo(values)


def _is_sequence_of_objects(values: Any) -> bool:
    """Return whether this is a list, a tuple, or an array or Series of objects or texts."""
    if isinstance(values, list | tuple):
        return True
    dtype = getattr(values, "dtype", None)
    return getattr(dtype, "kind", "") in _OBJECT_AND_TEXT_KINDS


def _starts_with_photo(values: Any, width: int | None, name: str) -> bool:
    """Return whether a flat sequence has a photo as its first item."""
    if getattr(values, "ndim", 1) != 1:
        return False
    first = next(iter(values), None)
    if isinstance(first, list | tuple):
        return False
    return are_photos(first, width, name)


def _holds_pixels(array: Any, width: int | None, name: str) -> bool:
    """Return whether a numeric array or tensor holds pixels. Raise an error if it could as well hold vectors."""
    if width is None or array.ndim < 2:
        return False
    is_eight_bit = "uint8" in str(array.dtype)
    if array.shape[-1] != width:
        return array.ndim > 2 or is_eight_bit
    if is_eight_bit:
        raise SamewiseError(
            f"{name}: an 8-bit array of shape {tuple(array.shape)} may be a grey picture or vectors of width {width}; "
            "give a picture as PIL.Image.fromarray(array), and vectors as floats"
        )
    return False
