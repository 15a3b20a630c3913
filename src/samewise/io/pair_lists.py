"""Reading pair lists in the forms that benchmarks and toolkits use. The forms are told apart by their content."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from samewise.core.arrays import Ints, Texts
from samewise.core.command import is_on_command_line, option
from samewise.core.errors import SamewiseError
from samewise.core.files import PathLike
from samewise.core.pairs import PairList
from samewise.io.formats.column import Column
from samewise.io.formats.grid import LINE, Grid, read_grid
from samewise.io.formats.guards import reading
from samewise.io.formats.registry import SheetChoice
from samewise.io.headers import without_row_numbers, without_titles
from samewise.io.numbered_pairs import read_numbered_pairs
from samewise.io.pair_columns import (
    PairColumns,
    find_pair_columns,
    find_pair_table,
    has_two_lines_a_pair,
    named_pair_columns,
)
from samewise.io.pair_labels import as_count, is_count, read_same, read_spoof
from samewise.io.selection import as_name, as_names


class PairTable(NamedTuple):
    """A pair list, and the columns of its file that have a heading but no role, such as the side of a call."""

    pairs: PairList
    other_columns: Sequence[Column] = ()


def read_pairs(
    path: PathLike, *, pair_columns: Sequence[str] = (), same_label: str | None = None, sheet: str | None = None
) -> PairList:
    r"""Read a native, LFW, PubFig, VoxCeleb, Kaldi or CALFW list of pairs, with or without labels.

    Parameters
    ----------
    path : path-like
        A text file, a workbook, JSON, Parquet or a file of arrays.
    pair_columns : sequence of str
        The columns of the two ids, then of any labels and any folds, by heading or by position from 1. By default
        they are found from the header, or else from the cells.
    same_label : str, optional
        The label that means same, if it is not a usual word. Every other label then means different.
    sheet : str, optional
        The name of the sheet to read, in a workbook with several tables.

    Returns
    -------
    PairList
        The two ids of each pair, with its label and its fold if the list has them.

    Examples
    --------
    >>> from pathlib import Path
    >>> import samewise as sw
    >>> _ = Path("trials.txt").write_text("ann1 ann2 target\nann1 bo1 nontarget\n")
    >>> pairs = sw.read_pairs("trials.txt")
    >>> pairs.b.tolist(), pairs.same.tolist()
    (['ann2', 'bo1'], [True, False])
    """
    if isinstance(pair_columns, str):
        pair_columns = [name.strip() for name in pair_columns.split(",") if name]
    sheet_option = "pairs_sheet" if is_on_command_line() else "sheet"
    sheet_choice = SheetChoice(as_name(sheet), sheet_option)
    table = read_pair_table(Path(path), as_names(pair_columns), as_name(same_label), sheet_choice)
    return table.pairs


def read_pair_table(path: Path, named: Sequence[str], same_label: str | None, sheet: SheetChoice) -> PairTable:
    """Do the work of `read_pairs`, and also return the file's other columns. `named` are its `pair_columns`."""
    if len(named) not in (0, 2, 3, 4):
        raise SamewiseError(f"{option('pair_columns')} names the columns of two ids, then of any labels and folds")
    with reading(path):
        grid = read_grid(path, sheet)
        if not named and grid.unit == LINE:
            numbered_pairs = read_numbered_pairs(without_titles(grid))
            if numbered_pairs is not None:
                return PairTable(numbered_pairs)

        table = find_pair_table(grid, named, same_label)
        columns = table.columns()
        if named:
            roles = named_pair_columns(table, columns, named)
        else:
            columns = without_row_numbers(table, columns)
            if has_two_lines_a_pair(columns, table.source):
                return PairTable(_read_two_lines_a_pair(table, columns[0], columns[1]))
            roles = find_pair_columns(table, columns, same_label)

        pairs = _read_one_line_a_pair(table, roles, same_label)
        if not table.header:
            return PairTable(pairs)
        return PairTable(pairs, [column for column in columns if column not in roles])


def _read_one_line_a_pair(table: Grid, columns: PairColumns, same_label: str | None) -> PairList:
    if columns.labels is None and same_label is not None:
        raise SamewiseError(f'{table.source}: no column has the label "{same_label}"; give {option("pair_columns")}')
    ids_a = columns.a.names()
    ids_b = columns.b.names()

    same = None
    is_spoof = None
    if columns.labels is not None:
        advice = (
            f"use 1 for same and 0 for different, or name the label of same-pairs with {option('same_label')}, "
            f"or the columns with {option('pair_columns')}"
        )
        same = read_same(columns.labels, same_label, advice)
        is_spoof = read_spoof(columns.labels, same)

    folds = None
    if columns.folds is not None:
        folds = _fold_numbers(columns.folds.names())
    lines = table.lines if table.unit == LINE else None
    return PairList(ids_a, ids_b, same, folds, table.source, lines, is_spoof)


def _fold_numbers(names: Texts) -> Ints:
    """Return the fold of each pair. Folds with names, and not numbers, are numbered from 1 as they appear."""
    distinct_names = list(dict.fromkeys(names.tolist()))
    if all(map(is_count, distinct_names)):
        number_of = {name: as_count(name) for name in distinct_names}
    else:
        number_of = {name: number for number, name in enumerate(distinct_names, 1)}
    return np.fromiter(map(number_of.__getitem__, names), np.int64, len(names))


def _read_two_lines_a_pair(table: Grid, names: Column, labels: Column) -> PairList:
    """Read the form of CALFW and CPLFW. Each pair is two lines of "name label", and any number but 0 means same."""
    ids = names.names()
    are_numbers = labels.share(is_count) == 1
    values = labels.numbers() if are_numbers else read_same(labels, None, "use 1 and 0")

    has_lone_last_line = len(values) % 2 == 1
    labels_differ = values[:-1:2] != values[1::2]
    is_broken = np.append(labels_differ, has_lone_last_line)
    if is_broken.any():
        first_row = 2 * int(is_broken.argmax())
        raise SamewiseError(
            f"{table.place(first_row)}: with two lines a pair, the next line must have "
            'the same label; if each line is a pair, give the list the header "a,b"'
        )
    return PairList(a=ids[::2], b=ids[1::2], same=values[::2] != 0, source=table.source, lines=table.lines[::2])
