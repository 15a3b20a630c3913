"""The columns of a table that lists photos rather than vectors: its paths and its boxes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

import numpy as np

from samewise.core.arrays import Floats
from samewise.core.errors import SamewiseError
from samewise.core.ids import PHOTO_SUFFIXES
from samewise.core.texts import listed
from samewise.io.formats.column import Column
from samewise.io.formats.vector_cells import NUMBER

Box = tuple[float, float, float, float]
"""Left, top, width and height, in pixels of the upright photo."""

PHOTO_PATH = re.compile(rf".\.({'|'.join(PHOTO_SUFFIXES)})$", re.IGNORECASE)
MIN_PATH_SHARE = 0.9
"""A column lists photos if more than this share of its cells do. It is below 1 to allow for a few odd files."""
PIXEL_TOLERANCE = 1
"""Two descriptions of a box may differ by this much, since some tools count the last pixel and some do not."""


class BoxForm(Enum):
    """What the four numbers of a box are. The values are the names that a heading may end in."""

    CORNERS = "xyxy"
    CORNER_AND_SIZE = "xywh"
    CENTRE_AND_SIZE = "cxcywh"


_CORNERS = (
    "x1 y1 x2 y2",
    "x0 y0 x1 y1",
    "xmin ymin xmax ymax",
    "minx miny maxx maxy",
    "left top right bottom",
    "xtl ytl xbr ybr",
)
_CENTRES = ("cx cy", "xc yc", "xcenter ycenter", "xcentre ycentre", "centerx centery", "centrex centrey")
_TOP_LEFTS = ("x y", "x0 y0", "x1 y1", "xmin ymin", "minx miny", "left top")
_SIZES = ("w h", "width height")


def _all_layouts() -> dict[tuple[str, ...], BoxForm]:
    layouts = {tuple(corners.split()): BoxForm.CORNERS for corners in _CORNERS}
    for points, form in ((_CENTRES, BoxForm.CENTRE_AND_SIZE), (_TOP_LEFTS, BoxForm.CORNER_AND_SIZE)):
        for size in _SIZES:
            for point in points:
                layouts[(*point.split(), *size.split())] = form
    return layouts


LAYOUTS = _all_layouts()
"""The names of a box's four numbers. Corners come first, as a size beside them may be the photo's, as in Pascal VOC."""

_WHOLE_BOX = re.compile(r".*?((bounding|bnd|b)?box(es)?|rect(angle)?|roi)(?P<form>xyxy|xywh|cxcywh)?")
"""The heading of a column whose cells may each hold a box."""
_PART_OF_A_BOX = re.compile(r".*(bbox|bndbox|boundingbox).*|(box)?([xy](min|max)|(min|max)[xy])|box([xy][012]?|[wh])")
"""A heading that nothing but a box has."""
_NAMED_NUMBER = re.compile(rf"([A-Za-z]\w*)['\"]?\s*[:=]\s*['\"]?({NUMBER})")
"""A name and its number inside a cell, as in {"x": 10} or x=10."""


@dataclass(frozen=True, eq=False)
class BoxColumns:
    """One column of whole boxes, or four columns that each hold one of a box's numbers."""

    columns: list[Column]
    form: BoxForm

    @property
    def headings(self) -> str:
        """The headings, quoted for a message."""
        return listed([column.name for column in self.columns])

    def read(self) -> Floats:
        """Return the left, top, width and height of each row's box, with shape (n, 4). A row without one is NaN."""
        if len(self.columns) == 1:
            return _read_whole_boxes(self.columns[0], self.form)
        numbers = np.column_stack([column.numbers() for column in self.columns])
        return _as_corner_and_size(numbers, self.form)


def holds_photo_paths(column: Column) -> bool:
    """Return whether nearly all of a column's cells end as the name of a photo does."""
    return column.share(lambda cell: PHOTO_PATH.search(cell.strip())) > MIN_PATH_SHARE


def columns_of_boxes(columns: Sequence[Column]) -> list[Column]:
    """Return the columns that give boxes, with any that give the photos' size beside them."""
    found = []
    for candidate in _find_boxes(columns):
        found += candidate.columns
    if not found:
        return []
    sizes = [column for column in columns if _box_key(column.name) in ("width", "height") and column not in found]
    return found + sizes


def read_boxes(columns: Sequence[Column], source: str) -> tuple[list[Box | None], list[Column]]:
    """Read the boxes of a table of photos.

    Parameters
    ----------
    columns : sequence of Column
        All the columns of the table.
    source : str
        What a message calls the table.

    Returns
    -------
    boxes : list of Box or None
        The box of each row, or None for a row that has none.
    box_columns : list of Column
        The columns from which the boxes were read.
    """
    candidates = _find_boxes(columns)
    if not candidates:
        _refuse_parts_of_boxes(columns, source)
        return [None] * len(columns[0]), []

    chosen = candidates[0]
    numbers = chosen.read()
    for other in candidates[1:]:
        if not np.allclose(other.read(), numbers, atol=PIXEL_TOLERANCE, equal_nan=True):
            raise SamewiseError(
                f"{source}: {chosen.headings} and {other.headings} give different boxes; remove or rename one of them"
            )
    _check_boxes(numbers, chosen.columns[0], source)
    boxes = [None if np.isnan(box[0]) else tuple(box) for box in numbers.tolist()]
    return boxes, chosen.columns


def _check_boxes(boxes: Floats, column: Column, source: str) -> None:
    """Refuse a box that is incomplete or has no area, and boxes that are fractions of the photo and not pixels."""
    is_absent = np.isnan(boxes).all(axis=1)
    is_complete = np.isfinite(boxes).all(axis=1)
    has_area = (boxes[:, 2:] > 0).all(axis=1)
    is_acceptable = is_absent | (is_complete & has_area)
    if not is_acceptable.all():
        problem = "a box needs four numbers, and a width and height above 0; correct it"
        raise column.error(is_acceptable.argmin(), problem)
    if not is_absent.all() and np.nanmax(boxes) <= 1:
        raise SamewiseError(f"{source}: the boxes are fractions; multiply them by each photo's width and height")


def leaves_form_open(column: Column) -> bool:
    """Return whether neither the heading nor the cells of a column of whole boxes say what the four numbers are."""
    heading = _WHOLE_BOX.fullmatch(_box_key(column.name))
    if heading is None or heading["form"] is not None:
        return False
    return column.share(_NAMED_NUMBER.search) == 0


def _box_key(heading: str) -> str:
    """Return only the letters and digits of a heading, so that "x_min", "xMin" and "x min" are equal."""
    return re.sub(r"[\W_]", "", heading.casefold())


def _find_boxes(columns: Sequence[Column]) -> list[BoxColumns]:
    """Return every set of columns that gives a box."""
    by_key = {_box_key(column.name): column for column in columns}
    return _find_four_column_boxes(by_key) + _find_one_column_boxes(by_key)


def _find_four_column_boxes(by_key: dict[str, Column]) -> list[BoxColumns]:
    """Return the boxes that have a column for each number. The headings may share a prefix, as in "face_x"."""
    found_by_prefix: dict[str, BoxColumns] = {}
    for names, form in LAYOUTS.items():
        first_name = names[0]
        prefixes = [key.removesuffix(first_name) for key in by_key if key.endswith(first_name)]
        for prefix in prefixes:
            are_landmarks = first_name in ("x0", "x1") and f"{prefix}x3" in by_key
            if prefix in found_by_prefix or are_landmarks:
                continue
            keys = [prefix + name for name in names]
            if all(key in by_key for key in keys):
                found_by_prefix[prefix] = BoxColumns([by_key[key] for key in keys], form)
    return list(found_by_prefix.values())


def _find_one_column_boxes(by_key: dict[str, Column]) -> list[BoxColumns]:
    """Return the columns that have a whole box in each cell."""
    found = []
    for key, column in by_key.items():
        heading = _WHOLE_BOX.fullmatch(key)
        # A heading such as "mailbox" or "roi" may mean something else, so some cell must hold several numbers.
        if heading is not None and column.share(_has_several_numbers) > 0:
            form = BoxForm(heading["form"] or BoxForm.CORNER_AND_SIZE)
            found.append(BoxColumns([column], form))
    return found


def _has_several_numbers(cell: str) -> bool:
    return len(re.findall(NUMBER, cell)) > 2


def _refuse_parts_of_boxes(columns: Sequence[Column], source: str) -> None:
    """Refuse columns that give part of a box. Using the whole photo would be wrong if the table meant to give one."""
    headed_as_parts = [column for column in columns if _PART_OF_A_BOX.fullmatch(_box_key(column.name))]
    parts = [column.name for column in headed_as_parts if column.share(re.compile(r"\d").search) > 0]
    if parts:
        raise SamewiseError(
            f'{source}: cannot make boxes of {listed(parts)}; give the columns "x", "y", "w" and "h", or "x1", "y1", '
            '"x2" and "y2", or remove these to describe the whole photos'
        )


def _as_corner_and_size(numbers: Floats, form: BoxForm) -> Floats:
    """Convert boxes of any form, with shape (..., 4), to left, top, width and height."""
    if form is BoxForm.CORNER_AND_SIZE:
        return numbers
    if form is BoxForm.CORNERS:
        top_left = numbers[..., :2]
        size = numbers[..., 2:] - top_left
    else:
        size = numbers[..., 2:]
        top_left = numbers[..., :2] - size / 2
    return np.concatenate([top_left, size], axis=-1)


def _read_whole_boxes(column: Column, form: BoxForm) -> Floats:
    """Read a box from each cell. `form` applies to a cell that does not name its numbers."""
    boxes = np.full((len(column), 4), np.nan)
    for row, cell in enumerate(column.values.to_pylist()):
        text = str(cell)
        named = {_box_key(match[1]): float(match[2]) for match in _NAMED_NUMBER.finditer(text)}
        numbers = [float(match[0]) for match in re.finditer(NUMBER, text)]
        names = _find_layout(named)
        if names is not None:
            in_order = np.array([named[name] for name in names])
            boxes[row] = _as_corner_and_size(in_order, LAYOUTS[names])
        elif len(numbers) == 4 and not named:
            boxes[row] = _as_corner_and_size(np.array(numbers), form)
        elif numbers:
            raise column.error(row, "a box is four numbers: left, top, width and height; correct it")
    return boxes


def _find_layout(named_numbers: dict[str, float]) -> tuple[str, ...] | None:
    """Return the first layout whose four names are all there."""
    for names in LAYOUTS:
        if named_numbers.keys() >= set(names):
            return names
    return None
