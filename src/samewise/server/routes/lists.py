"""The routes that show what the gallery holds."""

import unicodedata
from pathlib import PurePath
from typing import Annotated

from fastapi import APIRouter, Path, Query, Response

from samewise.identification.search_rates import DEFAULT_FPIR
from samewise.identification.search_threshold import states_fmr
from samewise.metrics.rates import Rate
from samewise.server import schemas
from samewise.server.errors import ApiError, without_paths
from samewise.server.limits import MAX_NAME_LENGTH
from samewise.server.service import Limit, Offset, UseService, as_samples, next_offset

router = APIRouter(tags=["Lists"])

Number = Annotated[int, Path(ge=1, le=schemas.LARGEST_NUMBER)]
JPEG: dict[int | str, dict] = {200: {"content": {"image/jpeg": {}}}}


@router.get("/v1/gallery")
def status(service: UseService) -> schemas.Status:
    """Give the gallery in figures."""
    model = service.queries.input_model_if_any()
    recipe = None if model is None else model.recipe
    return schemas.Status(
        **vars(service.lists.status()),
        title=PurePath(service.settings.gallery).stem.encode(errors="replace").decode(),
        takes_photos=model is None or recipe is not None,
        finds_faces=recipe is not None and recipe.parameters["align"] == "face",
        width=None if model is None else model.width,
    )


@router.get("/v1/model")
def reliability(service: UseService) -> schemas.ModelRates:
    """Say how often the model errs."""
    model = service.queries.input_model_if_any()
    fpir = service.settings.fpir or DEFAULT_FPIR
    if model is None or model.operating_point is None or not states_fmr(model):
        return schemas.ModelRates(basis="none", fpir=fpir)
    fnmr = _as_error_rate(model.operating_point.fnmr)
    return schemas.ModelRates(
        basis="estimated" if fnmr is None else "measured",
        fmr=_as_error_rate(model.operating_point.fmr),
        fnmr=fnmr,
        fpir=fpir,
        notes=[without_paths(note, service.settings) for note in model.notes],
    )


@router.get("/v1/identities")
def list_identities(
    service: UseService,
    search: Annotated[str, Query(max_length=MAX_NAME_LENGTH, description="A part of the name.")] = "",
    name: Annotated[schemas.Name | None, Query(description="The whole name, to list only that identity.")] = None,
    offset: Offset = 0,
    limit: Limit = 50,
) -> schemas.Page[schemas.Identity]:
    """List the identities in the order of their names. Neither case nor accents count in a search."""
    if name is not None:
        found = list(filter(None, [service.identity(name)]))
        return schemas.Page(items=found, total=len(found), next_offset=None)
    sought = _search_key(search)
    keyed_names = sorted((_search_key(name), name) for name in service.lists.identities)
    names = [name for key, name in keyed_names if sought in key]
    stop = offset + limit
    items = filter(None, map(service.identity, names[offset:stop]))
    return schemas.Page(items=list(items), total=len(names), next_offset=next_offset(stop, len(names)))


@router.get("/v1/samples")
def list_samples(
    service: UseService,
    name: Annotated[schemas.Name | None, Query(description="List only this identity's samples.")] = None,
    unnamed: Annotated[bool, Query(description="List only the samples that have no name.")] = False,
    offset: Offset = 0,
    limit: Limit = 50,
) -> schemas.Page[schemas.Sample]:
    """List samples, with the oldest first."""
    table = service.lists.samples(name, unnamed=unnamed, start=offset, limit=limit)
    if name is not None:
        total = service.lists.count(name)
    elif unnamed:
        total = service.lists.status().n_unnamed
    else:
        total = service.lists.status().n_samples
    return schemas.Page(items=as_samples(table), total=total, next_offset=next_offset(offset + limit, total))


@router.get("/v1/samples/{number}/picture", response_class=Response, responses=JPEG)
def picture(number: Number, service: UseService) -> Response:
    """Give the small picture of a sample."""
    return _as_jpeg(service.lists.picture(number))


@router.get("/v1/samples/{number}/photo", response_class=Response, responses=JPEG)
def photo(number: Number, service: UseService) -> Response:
    """Give a reduced copy of the photo that a sample came from."""
    return _as_jpeg(service.lists.picture(number, whole_photo=True))


def _as_jpeg(jpeg: bytes | None) -> Response:
    if jpeg is None:
        raise ApiError(404, "no-picture", "there is no such picture")
    return Response(jpeg, media_type="image/jpeg")


def _as_error_rate(rate: Rate) -> schemas.ErrorRate | None:
    if rate.pairs == 0:
        return None
    return schemas.ErrorRate(value=rate.value, low=rate.low, high=rate.high, errors=rate.errors, pairs=rate.pairs)


def _search_key(text: str) -> str:
    """Return a text without case and accents."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", text.casefold())
    return "".join(character for character in decomposed if not unicodedata.combining(character))
