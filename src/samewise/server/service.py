"""What the routes of one worker share, and the few conversions that several of them need."""

from typing import TYPE_CHECKING, Annotated, Any

from fastapi import Depends, Query, Request

from samewise.core.errors import NoSuchNameError
from samewise.identification.gallery import Gallery
from samewise.server import schemas
from samewise.server.access import Access
from samewise.server.errors import bad_input, without_paths
from samewise.server.findings import Finding
from samewise.server.jobs import Jobs
from samewise.server.limits import MAX_PAGE_SIZE
from samewise.server.settings import ServerSettings

if TYPE_CHECKING:
    import pandas as pd

SAMPLES_PER_IDENTITY = 4
"""So many samples stand for an identity in a list."""

Offset = Annotated[int, Query(ge=0, le=schemas.LARGEST_NUMBER, description="How many items to leave out.")]
Limit = Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE, description="The most items to give.")]


class Service:
    """A worker's access to the gallery.

    A `Gallery` does one thing at a time. So `queries`, `lists` and `changes` are three handles on the one file, and a
    verdict never waits behind a long list or a writer's turn.
    """

    def __init__(self, settings: ServerSettings) -> None:
        self.settings = settings
        self.queries = Gallery(settings.gallery)
        self.lists = Gallery(settings.gallery)
        self.changes = Gallery(settings.gallery)
        self.jobs = Jobs(settings)
        self.suggestions = Finding(settings.gallery, lambda gallery: gallery.suggest(settings.fpir))
        self.misfiled = Finding(settings.gallery, Gallery.misfiled)
        self.lookalikes = Finding(settings.gallery, Gallery.lookalikes)

    def options_for(self, samples: Any) -> dict[str, Any]:
        """Return the options with which to describe samples if they are photos. Refuse photos that cannot be taken."""
        if not isinstance(samples, dict):
            return {}
        model = self.queries.input_model_if_any()
        if model is not None and model.recipe is None:
            raise bad_input("this gallery holds vectors that were not made from photos, so it takes only vectors")
        return self.settings.photo_options

    def identity(self, name: str) -> schemas.Identity | None:
        """Return an identity with its first few samples, or None if it has gone since its name was listed."""
        try:
            first_samples = self.lists.samples(name, limit=SAMPLES_PER_IDENTITY)
            return schemas.Identity(name=name, size=self.lists.count(name), samples=as_samples(first_samples))
        except NoSuchNameError:
            return None

    def warnings_of(self, request: Request) -> list[schemas.Problem]:
        """Return the warnings that a request has caused so far. The query token gets none that may quote a name."""
        diagnostics = request.state.diagnostics
        if request.state.access < Access.FULL:
            diagnostics = filter(None, (diagnostic.anonymised() for diagnostic in diagnostics))
        warnings = (diagnostic for diagnostic in diagnostics if diagnostic.is_warning)
        return [schemas.Problem(code=one.code, message=without_paths(one.text, self.settings)) for one in warnings]


async def _service_of(request: Request) -> Service:
    return request.app.state.service


UseService = Annotated[Service, Depends(_service_of)]


def as_samples(table: "pd.DataFrame") -> list[schemas.Sample]:
    """Return the rows of `Gallery.samples`, without their sources, which are paths on the server."""
    return [schemas.Sample(**record) for record in table.to_dict("records")]


def next_offset(stop: int, total: int) -> int | None:
    """Return where the next part of a list starts, or None if the list ends at `stop`."""
    if stop < total:
        return stop
    return None
