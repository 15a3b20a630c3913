"""Reading vectors from any supported file, or from a folder of shards."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from samewise.core.command import option
from samewise.core.errors import SamewiseError
from samewise.core.files import PathLike
from samewise.core.ids import PHOTO_SUFFIXES
from samewise.core.vectors import Vectors
from samewise.io.array_vectors import vectors_from_arrays
from samewise.io.file_names import field_names
from samewise.io.formats.guards import NamedArrays, reading
from samewise.io.formats.registry import SheetChoice, open_vector_file
from samewise.io.formats.shards import shards_in
from samewise.io.label_files import read_labels
from samewise.io.label_matching import LabelFile
from samewise.io.selection import Selection


def read_vectors(
    path: PathLike,
    *,
    id_column: str | None = None,
    identity_column: str | None = None,
    labels: PathLike | None = None,
    keep: Sequence[str] = (),
    ignore: Sequence[str] = (),
    feature_columns: Sequence[str] = (),
    variable: str | None = None,
    samples_in: str | None = None,
    label_columns: Sequence[str] = (),
    name_pattern: str | None = None,
    sheet: str | None = None,
    labels_sheet: str | None = None,
) -> Vectors:
    r"""Read vectors from .npz, .npy, CSV, a workbook, JSON, Parquet, HDF5, .mat or Kaldi files.

    Parameters
    ----------
    path : path-like
        A file, a folder of .npy or Parquet files, or a pattern such as "data/train-*".
    id_column, identity_column : str, optional
        The columns of ids and of identities, if they are not headed "id" and "identity".
    labels : path-like, optional
        A file with one identity a line, or with an id and an identity on each line.
    keep : sequence of str
        Columns to hold as text in `Vectors.columns`. They may also be columns of the label file.
    ignore : sequence of str
        Columns to leave out.
    feature_columns : sequence of str
        Columns to use as features that would otherwise be left out or refused: columns of categories, numbers that
        look like labels, or one of several columns of whole vectors.
    variable : str, optional
        Which matrix of an .npz, HDF5 or .mat file holds the features.
    samples_in : {"rows", "columns"}, optional
        How the samples lie in the matrix of a .mat file, if the number of labels does not show it.
    label_columns : sequence of str
        The label file's columns of id and identity, or just the identity's, by heading or by position from 1.
    name_pattern : str, optional
        A pattern that takes identities and other columns from the ids, such as "{identity}_c{camera}s*".
    sheet, labels_sheet : str, optional
        The names of the sheets to read, if `path` or `labels` is a workbook with several tables.

    Returns
    -------
    Vectors
        Large .npy and Parquet features stay on disk, as `StoredRows`. All others are loaded and checked. In a table's
        columns of numbers, NaN is a missing cell.

    Examples
    --------
    >>> from pathlib import Path
    >>> import samewise as sw
    >>> _ = Path("birds.csv").write_text("id,bird,wing,tail\na1,ann,7.5,5.1\na2,ann,7.4,5.2\nb1,bo,8.1,5.9\n")
    >>> vectors = sw.read_vectors("birds.csv", identity_column="bird")
    >>> vectors.feature_names
    ('wing', 'tail')
    >>> vectors.identities.tolist()
    ['ann', 'ann', 'bo']
    """
    # Each keyword is a field of `Selection`. The signature spells them out only for `help` and for editors.
    options = dict(locals())
    del options["path"]
    return read_selected(path, Selection.from_options(**options))


def read_selected(path: PathLike, selection: Selection) -> Vectors:
    """Do the work of `read_vectors`, with its options as one value."""
    path = Path(path)
    with reading(path):
        content = open_vector_file(path, SheetChoice(selection.sheet))
        _check_matrix_options(content, selection, path)
        selection = _without_pattern_fields(selection)
        labels = _read_label_file(content, selection)
        if labels is not None:
            selection = _without_columns_of(labels, selection)

        if isinstance(content, NamedArrays):
            return vectors_from_arrays(content, selection, labels, str(path))

        from samewise.io.table_vectors import vectors_from_table  # Only tables need Arrow, which is slow to import.

        return vectors_from_table(content, selection, labels, str(path))


def _check_matrix_options(content: Any, selection: Selection, path: Path) -> None:
    """Refuse `variable` and `samples_in` for a file to which they do not apply."""
    holds_arrays = isinstance(content, NamedArrays)
    if selection.variable is not None and not holds_arrays:
        raise SamewiseError(f"{path}: {option('variable')} is for .npz, HDF5 and .mat files only; leave it out")
    allowed_layouts = [None, "rows"]
    if holds_arrays and content.may_be_transposed:
        allowed_layouts.append("columns")
    if selection.samples_in not in allowed_layouts:
        raise SamewiseError(f'{path}: {option("samples_in")} takes "rows", or for a .mat file "columns"')


def _without_pattern_fields(selection: Selection) -> Selection:
    """Stop asking the files for the kept columns that the name pattern gives."""
    fields = {field.casefold() for field in field_names(selection.name_pattern)}
    keep = [name for name in selection.keep if name.casefold() not in fields]
    return replace(selection, keep=keep)


def _read_label_file(content: Any, selection: Selection) -> LabelFile | None:
    """Read the label file that the user gave, or else the one that the format keeps beside its vectors."""
    label_path = selection.labels
    if not label_path and isinstance(content, NamedArrays):
        label_path = content.label_file
    if label_path:
        return read_labels(Path(label_path), selection.label_columns, selection.keep, selection.labels_sheet)

    for name in ("label_columns", "labels_sheet"):
        if getattr(selection, name):
            raise SamewiseError(f"{option(name)} describes a label file; give one with {option('labels')}")
    return None


def _without_columns_of(labels: LabelFile, selection: Selection) -> Selection:
    """Stop requiring of the vector file the kept columns that the label file has."""
    keep = [name for name in selection.keep if name not in labels.columns]
    return replace(selection, keep=keep, keep_if_present=list(labels.columns))


def holds_shards(folder: PathLike) -> bool:
    """Return whether a folder holds .npy or Parquet files, and no photos at any depth."""
    folder = Path(folder)
    with reading(folder):
        if not folder.is_dir() or not shards_in(folder):
            return False
        suffixes = (file.suffix.lower().removeprefix(".") for file in folder.rglob("*"))
        return not any(suffix in PHOTO_SUFFIXES for suffix in suffixes)
