"""The native vector file, which is an .npz that plain NumPy can read and write.

The zip file is handled here, and not by `np.load` and `np.savez`. On reading, each size is checked before anything is
unpacked. On writing, the features may be on disk and larger than memory, so they are copied a chunk at a time.
"""

import json
import zipfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from samewise.core.errors import SamewiseError
from samewise.core.files import PathLike, replacing
from samewise.core.labels import as_text
from samewise.core.network_paths import as_read_from, without_path
from samewise.core.rows import Rows
from samewise.core.texts import heading_key
from samewise.core.vectors import Recipe, Vectors
from samewise.engine.resources import check_memory
from samewise.io.formats.guards import NamedArrays, check_archive, parsing
from samewise.io.formats.npy import read_array

VERSION = 1
METADATA_NAME = "samewise"
"""The array that holds the version, the recipe, the features' names and any skipped photos, as JSON."""
RECIPE_PREFIX = "recipe/"
"""How the names of the recipe's arrays start."""
RESERVED_NAMES = ("features", "ids", "identities", METADATA_NAME)
CHUNK_VALUES = 4_000_000
"""So many values are read from stored rows at a time, which is 32 MB of float64. It trades memory against the number
of reads, and no benchmark records it."""
BYTES_PER_CHARACTER = 4
"""NumPy stores text as UTF-32."""
ZIP_MADE_ON_UNIX = 3
"""The code by which a zip file says that Unix wrote it."""


def write_vectors(path: PathLike, vectors: Vectors) -> None:
    """Save vectors as the native .npz file, which `read_vectors` and `np.load` both read.

    The file is replaced atomically, and only its owner may read it. The same vectors always give the same bytes.

    Parameters
    ----------
    path : str or path
        Where to write the file.
    vectors : Vectors
        The features, with any ids, identities, other columns and recipe.

    Examples
    --------
    >>> import numpy as np
    >>> import samewise as sw
    >>> vectors = sw.Vectors(np.eye(3), identities=["ann", "ann", "bo"])
    >>> sw.write_vectors("vectors.npz", vectors)
    >>> sw.read_vectors("vectors.npz").identities.tolist()
    ['ann', 'ann', 'bo']
    """
    for name in vectors.columns:
        if heading_key(name) in RESERVED_NAMES or name.startswith(RECIPE_PREFIX):
            raise SamewiseError(f'{path}: the column name "{name}" is reserved; rename the column')
    arrays = _arrays_beside_features(vectors)
    with replacing(path, private=True) as file, zipfile.ZipFile(file, "w") as archive:
        with _new_member(archive, "features") as member:
            _write_rows(member, vectors.features)
        for name, array in arrays.items():
            with _new_member(archive, name) as member:
                npy_format.write_array(member, array, allow_pickle=False)


def _arrays_beside_features(vectors: Vectors) -> dict[str, NDArray[Any]]:
    """Return the metadata, the columns of text and the recipe's arrays, in the order in which they are written."""
    recipe = without_path(vectors.recipe)
    metadata_json = json.dumps(_metadata(vectors, recipe), sort_keys=True)
    arrays = {METADATA_NAME: np.array(metadata_json)}
    text_columns = {"ids": vectors.ids, "identities": vectors.identities, **vectors.columns}
    for name, texts in text_columns.items():
        if texts is not None:
            arrays[name] = _padded(texts.tolist(), name)
    if recipe is not None:
        for name in sorted(recipe.arrays):
            arrays[RECIPE_PREFIX + name] = np.asarray(recipe.arrays[name], order="C")
    return arrays


def _metadata(vectors: Vectors, recipe: Recipe | None) -> dict[str, Any]:
    """Return the part of the file that is stored as JSON."""
    metadata: dict[str, Any] = {"version": VERSION, "feature_names": vectors.feature_names, "recipe": None}
    if recipe is not None:
        metadata["recipe"] = {"kind": recipe.kind, "parameters": dict(recipe.parameters)}
    if vectors.skipped_ids:
        metadata["skipped"] = [_skipped_photo(vectors, photo_id) for photo_id in vectors.skipped_ids]
    return metadata


def _skipped_photo(vectors: Vectors, photo_id: str) -> dict[str, Any]:
    """Return the JSON for a photo that gave no vector."""
    reason = vectors.skip_reasons[as_text(photo_id)]
    identity = vectors.skipped_identities.get(photo_id)
    return {"id": photo_id, "reason": reason, "identity": identity}


def _padded(texts: list[Any], name: str) -> NDArray[Any]:
    """Return the texts as an array of fixed width, which NumPy can load without pickle."""
    longest = max((len(str(text)) for text in texts), default=0)
    size = BYTES_PER_CHARACTER * longest * len(texts)
    check_memory(size, f'writing "{name}" padded to {longest:,} characters', "shorten the longest")
    return np.array(texts, str)


def _new_member(archive: zipfile.ZipFile, name: str) -> IO[bytes]:
    """Start an array in the archive, with nothing in its entry that depends on the time or the system."""
    member = zipfile.ZipInfo(f"{name}.npy")  # Its date is 1980 by default.
    member.create_system = ZIP_MADE_ON_UNIX
    return archive.open(member, "w", force_zip64=True)


def _write_rows(file: IO[bytes], rows: Rows) -> None:
    """Write a matrix in the .npy format, a chunk at a time."""
    header = {"descr": npy_format.dtype_to_descr(rows.dtype), "fortran_order": False, "shape": rows.shape}
    npy_format.write_array_header_1_0(file, header)
    width = max(1, rows.shape[1])
    rows_per_chunk = max(1, CHUNK_VALUES // width)
    for start in range(0, len(rows), rows_per_chunk):
        chunk = rows[start : start + rows_per_chunk]
        file.write(chunk.tobytes())


def is_npz(path: Path) -> bool:
    """Return True for a zip file of arrays, and False for a workbook. Any other zip file is refused."""
    with parsing(path, ".npz or .xlsx"), zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    if any(name.endswith("data.pkl") for name in names):
        raise SamewiseError(f"{path}: PyTorch files are pickles, which are never loaded; save it with np.save")
    if any(name.endswith(".npy") for name in names):
        return True
    if any(name.lower() in ("xl/workbook.xml", "content.xml") for name in names):
        return False
    raise SamewiseError(f"{path}: this is a zip or .xlsb file, not .npz, .xlsx or .ods; unpack it, or save it as CSV")


def read_npz(path: Path) -> NamedArrays:
    """Read every array of an .npz file, with its metadata if Samewise wrote it."""
    # Metadata of the wrong form is damage too, so it is all taken apart inside `parsing`.
    with parsing(path, ".npz"), zipfile.ZipFile(path) as archive:
        check_archive(path, archive)
        members = _NpzMembers(archive, path)
        metadata = _read_metadata(members)
        recipe = _read_recipe(members, metadata)
        feature_names = tuple(str(name) for name in metadata.get("feature_names") or ())

        arrays = {}
        for name in members.names:
            if name != METADATA_NAME and not name.startswith(RECIPE_PREFIX):
                arrays[name] = members.load(name)

        skip_reasons = {}
        skipped_identities = {}
        for photo in metadata.get("skipped", []):
            photo_id = as_text(photo["id"])
            skip_reasons[photo_id] = str(photo["reason"])
            if photo["identity"]:
                skipped_identities[photo_id] = str(photo["identity"])

    return NamedArrays(
        arrays,
        recipe=as_read_from(recipe, path),
        feature_names=feature_names or None,
        is_native=bool(metadata),
        skipped=skip_reasons,
        skipped_identities=skipped_identities,
    )


class _NpzMembers:
    """The arrays of an open .npz file, by their names without ".npy"."""

    def __init__(self, archive: zipfile.ZipFile, path: Path) -> None:
        self.archive = archive
        self.path = path
        self.names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]

    def load(self, name: str) -> NDArray[Any]:
        """Read one array."""
        member_name = f"{name}.npy"
        size = self.archive.getinfo(member_name).file_size
        with self.archive.open(member_name) as member:
            return read_array(member, size, self.path / name)


def _read_metadata(members: _NpzMembers) -> dict[str, Any]:
    """Return the file's JSON, which is empty if another program wrote the file. A newer version is refused."""
    if METADATA_NAME not in members.names:
        return {}
    metadata = json.loads(members.load(METADATA_NAME).item())
    version = metadata["version"]
    if version > VERSION:
        raise SamewiseError(
            f"{members.path}: its format is version {version}, but only {VERSION} is known here; upgrade Samewise"
        )
    return metadata


def _read_recipe(members: _NpzMembers, metadata: dict[str, Any]) -> Recipe | None:
    """Join the recipe's description in the metadata to its arrays."""
    description = metadata.get("recipe")
    if not description:
        return None
    arrays = {}
    for name in members.names:
        if name.startswith(RECIPE_PREFIX):
            arrays[name.removeprefix(RECIPE_PREFIX)] = members.load(name)
    return Recipe(str(description["kind"]), dict(description["parameters"]), arrays)
