"""Reading the samples of a request, which are vectors in JSON or photos in a multipart upload.

Both become values in memory. No text of a request ever reaches the library as a sample, where it could be a path.
"""

from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Annotated, Any, TypeVar

import numpy as np
from fastapi import Depends, Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from samewise.core.arrays import Floats
from samewise.photos.album import numbered_where_repeated
from samewise.photos.decode import pixels_to_decode
from samewise.server import limits
from samewise.server.errors import bad_input, too_large
from samewise.server.gate import is_multipart
from samewise.server.schemas import SamplesBody

Body = TypeVar("Body", bound=SamplesBody)

Photos = dict[str, bytes]
"""Uploaded photos, by the names of their files."""

MAX_FORM_FIELDS = 10


class _ParserInMemory(MultiPartParser):
    """Starlette would put a large photo in a temporary file, which no erasing could reach."""

    spool_max_size = limits.MAX_BODY_BYTES


@dataclass(frozen=True)
class Upload:
    """A request's body as it arrived: JSON, or else the fields and the files of a form."""

    json: bytes | None
    fields: dict[str, str]
    photos: Photos

    def parse(self, schema: type[Body]) -> tuple[Body, Floats | Photos]:
        """Return the checked body, and its samples. This takes time, so it belongs in a thread."""
        if self.json is None:
            body = schema.model_validate(self.fields)
            if not self.photos:
                raise bad_input('the form has no file; send each photo as a file in the field "photos"')
            if sum(map(pixels_to_decode, self.photos.values())) > limits.MAX_TOTAL_PIXELS:
                raise too_large(f"a request may have {limits.MAX_TOTAL_PIXELS // 10**6} megapixels; send fewer photos")
            return body, self.photos
        body = schema.model_validate_json(self.json)
        if body.vectors is None:
            raise bad_input('give "vectors", or send photos as a multipart upload')
        return body, _as_array(body.vectors)


async def _read_upload(request: Request) -> Upload:
    if not is_multipart(request):
        return Upload(await request.body(), {}, {})
    parser = _ParserInMemory(request.headers, request.stream(), max_files=limits.MAX_PHOTOS, max_fields=MAX_FORM_FIELDS)
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise bad_input(f"the upload cannot be read: {error.message}") from error
    fields = {key: value for key, value in form.multi_items() if isinstance(value, str)}
    files = [value for _, value in form.multi_items() if isinstance(value, UploadFile)]
    names = numbered_where_repeated(_name_of(file) for file in files)
    if len(set(names)) < len(names):
        raise bad_input("two files have the same name; rename one")
    photos = {name: await file.read() for name, file in zip(names, files, strict=True)}
    await form.close()
    return Upload(None, fields, photos)


ReadUpload = Annotated[Upload, Depends(_read_upload)]


def described(schema: type[SamplesBody]) -> dict[str, Any]:
    """Return the OpenAPI description of a body that comes in either form. FastAPI itself can describe only one."""
    as_json = schema.model_json_schema()
    required = as_json.get("required", [])
    others = {key: value for key, value in as_json["properties"].items() if key != "vectors"}
    vectors = as_json["properties"]["vectors"]  # It may be null only in a form, so JSON takes its first type.
    file = {"type": "string", "format": "binary"}
    photos = {"type": "array", "items": file, "minItems": 1, "maxItems": limits.MAX_PHOTOS}
    as_form = {"type": "object", "properties": {**others, "photos": photos}, "required": [*required, "photos"]}
    as_json["properties"]["vectors"] = {**vectors["anyOf"][0], "description": vectors["description"]}
    as_json["required"] = [*required, "vectors"]
    content = {"application/json": {"schema": as_json}, "multipart/form-data": {"schema": as_form}}
    return {"requestBody": {"required": True, "content": content}}


def _name_of(file: UploadFile) -> str:
    """Return a file's name without the folders of the caller's machine. This kind of path reads both slashes."""
    name = PureWindowsPath(file.filename or "").name.replace("\0", "").strip()
    return name[: limits.MAX_NAME_LENGTH] or "photo"


def _as_array(vectors: list[list[float | None]]) -> Floats:
    """Return the vectors as float32 if that loses nothing. They then equal the ones that a Python caller would give."""
    if len({len(vector) for vector in vectors}) > 1:
        raise bad_input("the vectors are not all of one width")
    doubles = np.array(vectors, np.float64)
    with np.errstate(over="ignore"):
        singles = doubles.astype(np.float32)
    if np.array_equal(singles, doubles, equal_nan=True):
        return singles
    return doubles
