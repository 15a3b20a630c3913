"""Reading identities from a file of their own."""

from collections.abc import Sequence
from pathlib import Path

from samewise.core.arrays import is_flat
from samewise.core.command import option
from samewise.core.errors import SamewiseError
from samewise.core.labels import as_texts
from samewise.io.formats import npy
from samewise.io.formats.guards import first_bytes, reading
from samewise.io.formats.registry import SheetChoice
from samewise.io.label_matching import LabelFile


def read_labels(
    path: Path, columns: Sequence[str] = (), keep: Sequence[str] = (), sheet: str | None = None
) -> LabelFile:
    """Read a label file.

    Parameters
    ----------
    path : Path
        A table, a text file with one identity a line, or a file of arrays.
    columns : sequence of str
        The columns of id and identity, or just the identity's, by heading or by position from 1. By default they are
        found from the header, or else from the cells.
    keep : sequence of str
        Further columns to read, if the header has them.
    sheet : str, optional
        The sheet to read, in a workbook with several tables.

    Returns
    -------
    LabelFile
    """
    if len(columns) > 2:
        raise SamewiseError(f"{option('label_columns')} names the columns of id and identity, or just the identity's")
    with reading(path):
        if not columns and not sheet and first_bytes(path).startswith(npy.MAGIC):
            array = npy.load(path)
            if is_flat(array):
                return LabelFile(as_texts(array.ravel()), None, str(path))

        from samewise.io.label_tables import read_label_table  # Only tables need Arrow, which is slow to import.

        return read_label_table(path, columns, keep, SheetChoice(sheet, "labels_sheet"))
