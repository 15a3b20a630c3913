"""The options for reading vectors, and the role that they give to each column of a table."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from samewise.core.arrays import Texts
from samewise.core.errors import SamewiseError
from samewise.core.files import PathLike
from samewise.core.rows import Rows
from samewise.core.table_cells import respelt, table_columns
from samewise.core.texts import find_heading, require_heading
from samewise.core.vectors import Vectors
from samewise.io.sources import DATA_FRAME

FRAME = DATA_FRAME.name
"""What a message calls a DataFrame."""

DEFAULT_ID_HEADINGS = ("id", "ids")
DEFAULT_IDENTITY_HEADINGS = ("identity", "identities")


def as_name(name: Any) -> str | None:
    """Return the name of a column or a sheet as text. A caller may have given a number."""
    if name is None:
        return None
    return str(name)


def as_names(names: Any) -> list[str]:
    """Return the names of columns as a list of texts. A caller may have given one heading or position, or several."""
    if names is None:
        return []
    if isinstance(names, str) or not isinstance(names, Iterable):
        return [str(names)]
    return [str(name) for name in names]


@dataclass(frozen=True)
class Roles:
    """What each column of a table, or each array of a file, is for. Each is given by its position among the headings.

    Attributes
    ----------
    headings : sequence of str
        The names of all the columns.
    id, identity : int or None
        The columns of ids and of identities.
    kept : list of int
        The columns to hold as text beside the vectors.
    features : list of int
        The columns of numbers that are features, or the one column that holds whole vectors.
    free : list of int
        The columns to which the options gave no role. Some of them may have been found to be features since.
    categories : list of int
        The columns of text that are features too.
    """

    headings: Sequence[str]
    id: int | None
    identity: int | None
    kept: list[int]
    features: list[int]
    free: list[int]
    categories: list[int] = field(default_factory=list)

    @property
    def text_columns(self) -> list[int]:
        """The columns that are read as text, in order."""
        positions = {self.id, self.identity, *self.kept, *self.categories}
        return sorted(position for position in positions if position is not None)

    @property
    def left_out(self) -> list[str]:
        """The headings of the columns that are not read."""
        used = {*self.features, *self.text_columns}
        return [heading for position, heading in enumerate(self.headings) if position not in used]

    def vectors(self, features: Rows, read_texts: Callable[[int], Texts], source: str) -> Vectors:
        """Join the features to their ids, identities and kept columns. `read_texts` reads the column at a position."""
        ids = None
        if self.id is not None:
            ids = read_texts(self.id)
        identities = None
        if self.identity is not None:
            identities = read_texts(self.identity)
        kept = {self.headings[position]: read_texts(position) for position in self.kept}
        return Vectors(features, ids, identities, kept, source=source)


def _one_name() -> Any:
    """Declare an option of `Selection` that names one column or sheet."""
    return field(default=None, metadata={"convert": as_name})


def _several_names() -> Any:
    """Declare an option of `Selection` that names any number of columns."""
    return field(default=(), metadata={"convert": as_names})


@dataclass(frozen=True, kw_only=True)
class Selection:
    """How to read vectors. Every reader of vectors takes its options as this one value.

    The fields down to `labels_sheet` are the user's options, which `read_vectors` explains. Samewise sets the rest.

    Attributes
    ----------
    id_headings, identity_headings : sequence of str
        The headings to look for, in order of preference, if the user named no such column.
    keep_if_present : sequence of str
        Columns to keep if the table has them. The label file has them too, so their absence is no error.
    model_columns : tuple of str or None
        The names of a model's features. If a table has all of them, they are its features, in this order.
    model_width : int or None
        The number of features that a model takes. It is set only when that model is about to score the rows.
    model_takes_photos : bool
        Whether that model can make its own vectors from photos.
    """

    id_column: str | None = _one_name()
    identity_column: str | None = _one_name()
    labels: PathLike | None = None
    keep: Sequence[str] = _several_names()
    ignore: Sequence[str] = _several_names()
    feature_columns: Sequence[str] = _several_names()
    variable: str | None = None
    samples_in: str | None = None
    label_columns: Sequence[str] = _several_names()
    name_pattern: str | None = None
    sheet: str | None = _one_name()
    labels_sheet: str | None = _one_name()

    id_headings: Sequence[str] = DEFAULT_ID_HEADINGS
    identity_headings: Sequence[str] = DEFAULT_IDENTITY_HEADINGS
    keep_if_present: Sequence[str] = ()
    model_columns: tuple[str, ...] | None = None
    model_width: int | None = None
    model_takes_photos: bool = False

    @classmethod
    def from_options(cls, **options: Any) -> "Selection":
        """Make a selection from a user's options, in which a name may be a number and a list may be one name.

        Examples
        --------
        >>> selection = Selection.from_options(id_column=1, keep="site")
        >>> selection.id_column, selection.keep
        ('1', ['site'])
        """
        for declared in fields(cls):
            convert = declared.metadata.get("convert")
            if convert is not None and declared.name in options:
                options[declared.name] = convert(options[declared.name])
        return cls(**options)

    @property
    def for_model(self) -> bool:
        """Whether a model is about to score the rows, rather than learn from them."""
        return self.model_width is not None

    @property
    def named_columns(self) -> list[str]:
        """Every column of the table that the user's options name."""
        names = [self.id_column, self.identity_column, *self.keep, *self.ignore, *self.feature_columns]
        return [name for name in names if name]

    def find_model_columns(self, headings: Sequence[str], source: str) -> list[int]:
        """Return the positions of the model's columns in the model's order, or an empty list if any is missing."""
        names = self.model_columns or ()
        if not set(names) <= set(headings):
            # The headings may be spelt in another case, and one column of categories gives several features.
            headings = respelt(headings, names)
            names = tuple(table_columns(names, set(headings)))
        wanted = set(names)
        if len(wanted) != len(names) or not wanted <= set(headings):
            return []

        positions: dict[str, int] = {}
        for position, heading in enumerate(headings):
            if heading in positions and heading in wanted:
                raise SamewiseError(f'{source}: several columns are named "{heading}"; rename all but one')
            positions[heading] = position
        return [positions[name] for name in names]

    def roles(self, headings: Sequence[str], source: str, features: Sequence[int] = ()) -> Roles:
        """Return the roles that follow from the options and the headings alone, without a look at the cells.

        If the positions of the `features` are already known, they take the place of `feature_columns`.
        """
        kept = _require_headings(headings, self.keep, source)
        for name in self.keep_if_present:
            position = find_heading(headings, [name], source)
            if position is not None:
                kept.append(position)
        ignored = _require_headings(headings, self.ignore, source)
        chosen = list(features) or _require_headings(headings, self.feature_columns, source)

        def find_column(given_name: str | None, default_names: Sequence[str]) -> int | None:
            if given_name:
                return require_heading(headings, given_name, source)
            found = find_heading(headings, default_names, source)
            if found in ignored or found in chosen:
                return None
            return found

        id_position = find_column(self.id_column, self.id_headings)
        identity_position = find_column(self.identity_column, self.identity_headings)
        taken = {id_position, identity_position, *kept, *chosen, *ignored}
        free = [position for position in range(len(headings)) if position not in taken]
        return Roles(headings, id_position, identity_position, kept, chosen, free)


def _require_headings(headings: Sequence[str], names: Sequence[str], source: str) -> list[int]:
    return [require_heading(headings, name, source) for name in names]
