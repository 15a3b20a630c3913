"""Deciding which columns of a table are features. The same rules serve every kind of file, and DataFrames."""

from collections.abc import Sequence
from dataclasses import replace

from samewise.core.errors import ListsPhotos, SamewiseError
from samewise.core.table_cells import respelt
from samewise.core.texts import PANDAS_INDEX, heading_key, is_gap, is_number, listed
from samewise.io.column_kinds import (
    LABEL_HEADING,
    check_for_labels,
    check_for_strays,
    choose_vector_column,
    holds_categories,
    is_numeric,
    may_hold_vectors,
    refuse_lost_vectors,
)
from samewise.io.formats.column import Column
from samewise.io.headers import NUMBERING
from samewise.io.photo_tables import columns_of_boxes, holds_photo_paths
from samewise.io.selection import Roles, Selection
from samewise.io.sources import TableSource

UNNAMED = "unnamed"
"""The name that a first column gets if it has no heading."""


def find_roles(columns: Sequence[Column], selection: Selection, source: TableSource) -> Roles:
    """Return the role of each column. The columns may hold just the table's first rows.

    The features are a model's own columns, if the table has them all. Otherwise they are one column of whole vectors,
    or else the columns that the user chose together with every free column of numbers.
    """
    headings = [column.name for column in columns]
    model_positions = selection.find_model_columns(headings, source.name)
    if model_positions:
        return _roles_for_model(headings, model_positions, selection, source)

    roles = selection.roles(headings, source.name)
    categories = [position for position in roles.features if holds_categories(columns[position])]
    return _with_found_features(_as_categories(roles, categories), columns, selection, source)


def _roles_for_model(headings: list[str], positions: list[int], selection: Selection, source: TableSource) -> Roles:
    """Take a model's columns as the features. One whose heading names no feature itself holds categories."""
    feature_names = selection.model_columns or ()
    as_the_model_spells = respelt(headings, feature_names)
    known = set(feature_names)
    categories = [position for position in positions if as_the_model_spells[position] not in known]
    roles = selection.roles(headings, source.name, positions)
    return _as_categories(roles, categories)


def _as_categories(roles: Roles, categories: list[int]) -> Roles:
    """Move some of the features to the categories."""
    features = [position for position in roles.features if position not in categories]
    return replace(roles, features=features, categories=categories)


def _with_found_features(roles: Roles, columns: Sequence[Column], selection: Selection, source: TableSource) -> Roles:
    """Complete the features that the user chose, if any, from what the cells hold."""
    free = [position for position in roles.free if not _is_headed_as_index(columns[position])]
    numeric_positions = [position for position in free if _may_be_feature(columns[position])]
    numeric = [columns[position] for position in numeric_positions]
    list_candidates = roles.features or free
    lists = [columns[position] for position in list_candidates if columns[position].is_list]
    has_chosen_columns = bool(roles.features or roles.categories)
    if not has_chosen_columns:
        _refuse_list_of_photos(columns, [*numeric, *lists], selection, source)

    # A list that the user chose has no rivals among the columns of numbers.
    rivals = [] if roles.features else numeric
    vector_column = choose_vector_column(lists, rivals, source)
    if vector_column is not None:
        if roles.categories or len(set(roles.features)) > 1:
            others = "categories" if roles.categories else "other features"
            raise SamewiseError(
                f'{source}: {others} cannot join the vectors in "{vector_column.name}"; '
                "give each number a column of its own"
            )
        return replace(roles, features=[columns.index(vector_column)])

    left_out = [columns[position] for position in sorted(set(free) - set(numeric_positions))]
    if not numeric and not has_chosen_columns:
        raise _no_features_error(roles.headings, left_out, source)
    if not roles.features:
        refuse_lost_vectors(left_out, numeric, source)
    check_for_labels(numeric, source)
    if len(numeric) != selection.model_width:  # Exactly as many as the model takes leave no room for a stray one.
        check_for_strays(numeric, source)
    return replace(roles, features=sorted({*numeric_positions, *roles.features}))


def _is_headed_as_index(column: Column) -> bool:
    return column.name == NUMBERING or column.name.startswith(PANDAS_INDEX)


def _may_be_feature(column: Column) -> bool:
    return not column.is_list and is_numeric(column) and not is_text_index(column)


def is_text_index(column: Column) -> bool:
    """Return whether a column has no heading and holds names, of which some may be whole numbers such as "007"."""
    if column.name != UNNAMED or column.is_list:
        return False
    names = [cell for cell in column.sample if not cell.isdecimal() and not is_gap(cell)]
    return bool(names) and not any(map(is_number, names))


def _no_features_error(headings: Sequence[str], left_out: list[Column], source: TableSource) -> SamewiseError:
    message = (
        f"{source}: no column of numbers to use as features among {listed(headings)}; give one vector a row, "
        "with one number a cell or a list of numbers in one"
    )
    unreadable = [column.name for column in left_out if may_hold_vectors(column)]
    if unreadable:
        message += f", which {listed(unreadable)} is not"
    return SamewiseError(message)


def _refuse_list_of_photos(
    columns: Sequence[Column], numeric: list[Column], selection: Selection, source: TableSource
) -> None:
    """Raise `ListsPhotos` if the table has paths of photos, and nothing that could be their vectors.

    Boxes and labels are no vectors. For a model of photos, nor are numbers that fill less than half of its width.
    """
    box_columns = columns_of_boxes(columns)
    measurements = []
    for column in numeric:
        if column not in box_columns and not LABEL_HEADING.fullmatch(heading_key(column.name)):
            measurements.append(column)
    width = sum(column.list_width if column.is_list else 1 for column in measurements)
    half_model_width = (selection.model_width or 0) // 2
    is_too_narrow = selection.model_takes_photos and width < half_model_width
    if measurements and not is_too_narrow:
        return
    if not any(map(holds_photo_paths, columns)):
        return

    others = [column for column in columns if column not in box_columns and column not in numeric]
    if not any(map(may_hold_vectors, others)):
        raise ListsPhotos(f"{source} lists photos, and holds no vectors; `samewise.embed` makes vectors of them")
