"""The routes that give the gallery's content as a file."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from samewise.identification.gallery import Gallery
from samewise.io.formats.csv_writer import write_table
from samewise.io.formats.npz import write_vectors
from samewise.server.service import Service, UseService

router = APIRouter(tags=["Downloads"], default_response_class=StreamingResponse)

BLOCK_BYTES = 2**20


@router.get("/v1/names.csv", responses={200: {"content": {"text/csv": {}}}})
def names(service: UseService) -> StreamingResponse:
    """Give every sample's number, name, id, box and session, as CSV that a spreadsheet opens safely."""

    def write(gallery: Gallery, path: Path) -> None:
        table = gallery.samples().drop(columns=["source", "has_picture"])
        write_table(path, {heading: table[heading].to_numpy() for heading in table.columns})

    return _download(service, "names.csv", "text/csv", write)


@router.get("/v1/vectors.npz", responses={200: {"content": {"application/octet-stream": {}}}})
def vectors(service: UseService) -> StreamingResponse:
    """Give every vector with its name, as a file that `fit` and `evaluate` read."""

    def write(gallery: Gallery, path: Path) -> None:
        vectors = gallery.vectors()
        if "photo" in vectors.columns:
            # Numbers still say which samples share a photo, and show no path of the server's.
            photos = vectors.columns["photo"]
            numbers = np.unique(photos, return_inverse=True)[1].astype(str)
            vectors = replace(vectors, columns={**vectors.columns, "photo": np.where(photos == "", "", numbers)})
        write_vectors(path, vectors)

    return _download(service, "vectors.npz", "application/octet-stream", write)


@router.get("/v1/backup", responses={200: {"content": {"application/octet-stream": {}}}})
def backup(service: UseService) -> StreamingResponse:
    """Give a consistent copy of the whole gallery."""
    return _download(service, "backup.gallery", "application/octet-stream", Gallery.backup)


def _download(
    service: Service, name: str, media_type: str, write: Callable[[Gallery, Path], None]
) -> StreamingResponse:
    """Write a file, and send it. It is deleted afterwards, even if the caller hangs up."""

    def blocks() -> Iterator[bytes]:
        with TemporaryDirectory(dir=service.settings.work_folder) as folder:
            path = Path(folder, name)
            write(Gallery(service.settings.gallery), path)
            yield b""
            with path.open("rb") as file:
                yield from iter(lambda: file.read(BLOCK_BYTES), b"")

    content = blocks()
    next(content)  # The file is written now, while an error can still be the answer.
    return StreamingResponse(content, 200, {"Content-Disposition": f'attachment; filename="{name}"'}, media_type)
