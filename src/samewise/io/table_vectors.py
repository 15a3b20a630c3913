"""Vectors from the columns of a table: a grid of text cells, or a Parquet file."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from samewise.core.arrays import Floats, Texts
from samewise.core.rows import Rows
from samewise.core.table_cells import table_columns
from samewise.core.texts import heading_key
from samewise.core.vectors import Vectors
from samewise.io.categories import with_categories
from samewise.io.column_roles import UNNAMED, find_roles, is_text_index
from samewise.io.formats.column import Column, as_features
from samewise.io.formats.grid import Grid
from samewise.io.headers import NUMBERING, find_table, heads_numbers, refuse_units
from samewise.io.label_matching import LabelFile
from samewise.io.label_tables import ID_HEADINGS
from samewise.io.loading import finish_reading
from samewise.io.selection import Roles, Selection
from samewise.io.sources import TableSource

if TYPE_CHECKING:
    from samewise.io.formats.parquet import ParquetTable


def vectors_from_table(
    table: "Grid | ParquetTable", selection: Selection, labels: LabelFile | None, source: str
) -> Vectors:
    """Return the vectors in a table, with the identities of a label file if there is one."""
    if isinstance(table, Grid):
        return _from_grid(table, selection, labels, TableSource(source))
    return _from_parquet(table, selection, labels, TableSource(source))


def _from_grid(grid: Grid, selection: Selection, labels: LabelFile | None, source: TableSource) -> Vectors:
    known = _known_headings(selection)
    table = find_table(grid, lambda keys: not known.isdisjoint(keys), heads_numbers)
    refuse_units(table)
    columns = table.columns()
    if not table.header:
        # Positions must not be matched to a model's columns as names, since an id in front would shift them all.
        selection = replace(selection, model_columns=None)
    elif not table.header[0]:  # This is the index that pandas and R write.
        columns[0] = replace(columns[0], name=UNNAMED)

    roles = find_roles(columns, selection, source)
    roles = _with_ids_of_label_file(roles, columns, labels)
    roles = _with_row_numbers_as_ids(roles)
    roles = _with_text_index_as_ids(roles, columns[0])
    last_needed = max([*roles.features, *roles.categories, roles.identity or 0])
    table.check_reaches(last_needed)

    features = read_features(columns, roles, selection, source)
    vectors = assemble_vectors(features, columns, roles, selection, source)
    return finish_reading(vectors, labels, roles.left_out, selection)


def _known_headings(selection: Selection) -> set[str]:
    """Return the keys of the headings that show a line to be the header. A position is no such heading."""
    feature_names = selection.model_columns or ()
    names = [*selection.named_columns, *feature_names, *table_columns(feature_names)]
    keys = {heading_key(name) for name in names if not name.isdigit()}
    return keys | {"id", "identity"}


def _from_parquet(
    table: "ParquetTable", selection: Selection, labels: LabelFile | None, source: TableSource
) -> Vectors:
    """Find the roles from the first rows. Then read the columns of text in full, and leave the features on disk."""
    columns = list(table.top)
    roles = find_roles(columns, selection, source)
    roles = _with_ids_of_label_file(roles, columns, labels)

    text_headings = [roles.headings[position] for position in roles.text_columns]
    for position, whole_column in zip(roles.text_columns, table.whole(text_headings), strict=True):
        columns[position] = whole_column

    features: Rows
    if roles.features:
        feature_headings = [roles.headings[position] for position in roles.features]
        features = table.rows(feature_headings, selection.for_model)
    else:
        n_rows = len(columns[roles.categories[0]])
        features = np.empty((n_rows, 0), np.float32)
    vectors = assemble_vectors(features, columns, roles, selection, source)
    return finish_reading(vectors, labels, roles.left_out, selection)


def _with_ids_of_label_file(roles: Roles, columns: Sequence[Column], labels: LabelFile | None) -> Roles:
    """Take as the ids a spare column that holds the label file's ids, or else one that is headed as ids."""
    if roles.id is not None or labels is None or labels.ids is None:
        return roles
    features = set(roles.features)
    spare = [position for position in roles.free if position not in features and not columns[position].is_list]
    for position in spare:
        if labels.has_ids_in(columns[position].sample):
            return replace(roles, id=position)
    for position in spare:
        if heading_key(columns[position].name) in ID_HEADINGS:
            return replace(roles, id=position)
    return roles


def _with_row_numbers_as_ids(roles: Roles) -> Roles:
    """Take a column headed "#" as the ids, if nothing else gives them."""
    if roles.id is not None:
        return roles
    for position in roles.free:
        if roles.headings[position] == NUMBERING:
            return replace(roles, id=position)
    return roles


def _with_text_index_as_ids(roles: Roles, first_column: Column) -> Roles:
    """Take a first column without a heading as the ids, if nothing else gives them and each row has its own name."""
    if roles.id is not None or 0 not in roles.free or not is_text_index(first_column):
        return roles
    names = set(first_column.texts().tolist()) - {""}
    if len(names) < len(first_column):
        return roles
    return replace(roles, id=0)


def read_features(columns: Sequence[Column], roles: Roles, selection: Selection, source: TableSource) -> Floats:
    """Return the features other than categories, as a matrix of shape (n, d). Its width may be 0."""
    if not roles.features:
        return np.empty((len(columns[0]), 0), np.float32)
    feature_columns = [columns[position] for position in roles.features]
    return as_features(feature_columns, source.how_to_leave_out, selection.for_model)


def assemble_vectors(
    features: Rows, columns: Sequence[Column], roles: Roles, selection: Selection, source: TableSource
) -> Vectors:
    """Join the features to their names, and to the table's ids, identities, kept columns and categories."""
    # A DataFrame can be scored without its ids. A job that needs them refuses an empty one later.
    may_lack_ids = selection.for_model and source.is_frame

    def read_texts(position: int) -> Texts:
        column = columns[position]
        if position == roles.id and not may_lack_ids:
            return column.names()
        if position in (roles.id, roles.identity):
            return column.labels()
        return column.texts()

    vectors = roles.vectors(features, read_texts, source.name)
    if any(columns[position].is_list for position in roles.features):
        return vectors  # The numbers in a list have no names.
    feature_names = tuple(roles.headings[position] for position in roles.features)
    vectors = replace(vectors, feature_names=feature_names)
    category_columns = [columns[position] for position in roles.categories]
    return with_categories(vectors, category_columns, selection)
