"""What a gallery shows of its content: its state in figures, its table of samples, and their source photos."""

from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from samewise.core.errors import SamewiseError
from samewise.identification.enrolment import checked_name, checked_numbers
from samewise.identification.gallery_intake import SOURCE_PICTURE_SIZE
from samewise.identification.gallery_state import GalleryState
from samewise.identification.gallery_store import corrections
from samewise.identification.gallery_store.records import UNNAMED

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class GalleryStatus:
    """A gallery in figures, as `Gallery.status` gives them.

    Attributes
    ----------
    n_identities, n_samples, n_unnamed : int
        How many identities and samples it has, and how many of the samples have no name.
    keeps_pictures : bool
        Whether it keeps a picture of each sample that it gets as a photo.
    is_provisional : bool
        Whether it still makes its own model, because none has been given or fitted.
    last_correction : str or None
        What `undo` would take back.
    revision : str
        A text that changes whenever a sample, a name, a rejection or the model does.
    """

    n_identities: int
    n_samples: int
    n_unnamed: int
    keeps_pictures: bool
    is_provisional: bool
    last_correction: str | None
    revision: str


def status(state: GalleryState) -> GalleryStatus:
    """Return the figures of `Gallery.status`."""
    with state.reading() as file:
        settings = file.state()
        return GalleryStatus(
            n_identities=file.n_identities(),
            n_samples=file.n_samples(),
            n_unnamed=file.n_samples_of(UNNAMED),
            keeps_pictures=bool(settings.keeps_pictures),
            is_provisional=settings.provisional_size is not None,
            last_correction=corrections.latest_description(file),
            revision=file.revision(),
        )


def samples_table(
    state: GalleryState, name: Any, unnamed: bool, numbers: Any, start: int, limit: int | None
) -> "pd.DataFrame":
    """Return the table of `Gallery.samples`."""
    import pandas as pd

    if name is not None and unnamed:
        raise SamewiseError("list the samples of a name or the unnamed ones, not both")
    if not all(isinstance(count, Integral) and count >= 0 for count in (start, limit or 0)):
        raise SamewiseError("the start and the limit are whole numbers from 0")
    if numbers is not None:
        numbers = checked_numbers(numbers)
    with state.reading() as file:
        identity = UNNAMED if unnamed else None
        if name is not None:
            identity = corrections.required_identity(file, checked_name(name))
        stored = file.part_of_samples(state.width, identity, numbers, int(start), limit and int(limit))
        names = file.names(set(stored.identities.tolist()))
        has_picture = np.isin(stored.numbers, file.with_pictures(stored.numbers.tolist()))
    texts = {
        "identity": [names.get(identity) for identity in stored.identities.tolist()],
        "id": stored.ids,
        "source": stored.sources,
        "box": stored.boxes,
        "session": stored.sessions,
    }
    columns = {heading: pd.Series(values, dtype=object) for heading, values in texts.items()}
    return pd.DataFrame({"sample": stored.numbers, **columns, "has_picture": has_picture})


def picture(state: GalleryState, number: Any, whole_photo: bool) -> bytes | None:
    """Return the JPEG of `Gallery.picture`."""
    numbers = checked_numbers(number)
    if len(numbers) != 1:
        raise SamewiseError("give the number of one sample")
    with state.reading() as file:
        own_picture = file.picture(numbers[0])
        # Only a sample with a picture was made from its source. Any other's source is just a text from a table.
        if own_picture is None or not whole_photo:
            return own_picture
        (source,) = file.samples_numbered(numbers, state.width).sources
        kept_copy = file.source_picture(source)
    if kept_copy is not None or source is None:
        return kept_copy or None

    from samewise.photos.thumbnails import thumbnail

    try:
        return thumbnail(source, SOURCE_PICTURE_SIZE)
    except SamewiseError:  # The photo has been moved or deleted.
        return None
