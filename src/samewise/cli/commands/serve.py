"""The command `samewise serve`."""

import os
import secrets
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import samewise as sw
from samewise.cli import output
from samewise.cli.commands.gallery import GalleryPath
from samewise.cli.option_groups import PhotoOptions
from samewise.cli.options import Fpir, option
from samewise.core.diagnostics import collecting
from samewise.core.errors import SamewiseError, require

ALL_INTERFACES = ("0.0.0.0", "::")


def serve(
    gallery_path: GalleryPath,
    *,
    folder: Annotated[Path | None, option("--add", "FOLDER", "Add the new photos of this folder first.")] = None,
    model_path: Annotated[Path | None, option("--model", "MODEL", "The model of a new gallery.")] = None,
    port: Annotated[int, option("--port", "N", "The port; 8000 by default. With 0, any free one.")] = 8000,
    host: Annotated[str, option("--host", "ADDRESS", "Where to listen; 127.0.0.1 by default.")] = "127.0.0.1",
    further_hosts: Annotated[
        list[str] | None,
        option("--allow-host", "NAME", "A further name to answer under, such as a reverse proxy's. Repeatable."),
    ] = None,
    workers: Annotated[int, option("--workers", "N", "How many processes answer; 1 by default.")] = 1,
    fpir: Fpir = None,
    photos: PhotoOptions,
) -> None:
    """Serve a gallery as a review page and an HTTP API. The gallery is created if it does not exist.

    The environment variable SAMEWISE_TOKEN sets the token that callers need. Without it, a random token is made.
    SAMEWISE_QUERY_TOKEN sets a second token, which may only verify and identify.
    """
    for module in "fastapi", "uvicorn", "python_multipart":
        require(module, "serve")
    from samewise.identification.search import check_options
    from samewise.server import launch
    from samewise.server.settings import ServerSettings

    check_options(1, fpir, None, None)
    if workers < 1:
        raise SamewiseError("--workers must be at least 1")
    given_token = _token_in("SAMEWISE_TOKEN")
    query_token = _token_in("SAMEWISE_QUERY_TOKEN")
    if given_token is not None and given_token == query_token:
        raise SamewiseError("SAMEWISE_QUERY_TOKEN equals SAMEWISE_TOKEN, so it could do everything; choose another")
    token = given_token or secrets.token_urlsafe(24)
    hosts = _host_names(host, further_hosts or [])

    with launch.listen(host, port) as listener, TemporaryDirectory(prefix="samewise-") as work_folder:
        _prepare_gallery(gallery_path, model_path, folder, photos.given)
        address = _address(host, listener.getsockname()[1])
        if given_token is None:
            address += f"#token={token}"  # A browser sends no fragment, so this reaches no log.
        output.print_text(f"Open {address}", "bold")
        output.print_text("Press Ctrl-C to stop.", "dim")
        gallery = str(gallery_path.absolute())
        launch.run(
            ServerSettings(gallery, work_folder, token, query_token, hosts, fpir, photos.given), listener, workers
        )


def _token_in(variable: str) -> str | None:
    token = os.environ.get(variable, "").strip()
    if not (token.isascii() and token.isprintable()):
        raise SamewiseError(f"{variable} must be plain ASCII, since it travels in a header")
    return token or None


def _host_names(host: str, further_hosts: list[str]) -> list[str]:
    """Return the names under which the server answers, besides those of the loopback interface."""
    from samewise.server.access import LOOPBACK_HOSTS, host_name

    names = []
    for given in further_hosts:
        name = host_name(given)
        if name is None or "*" in name:
            raise SamewiseError(f'--allow-host takes one name, such as faces.example.org, not "{given}"')
        names.append(name)
    if host not in (*LOOPBACK_HOSTS, *ALL_INTERFACES):
        names.append(host.lower())
    if host not in LOOPBACK_HOSTS:
        output.print_to_stderr("Warning: other machines can connect, and nothing is encrypted; put TLS in front.")
    return names


def _address(host: str, port: int) -> str:
    if host in ALL_INTERFACES:
        host = "localhost"
    elif ":" in host:
        host = f"[{host}]"
    return f"http://{host}:{port}/"


def _prepare_gallery(path: Path, model_path: Path | None, folder: Path | None, photo_options: dict[str, Any]) -> None:
    """Open or create the gallery, and add the folder. Faulty options are refused now, and not at the first upload."""
    from samewise.photos.embedding import check_photo_options

    model = None if model_path is None else sw.load(model_path)
    if path.exists():
        gallery = sw.Gallery(path, model)
        model = gallery.input_model_if_any()
        check_photo_options(photo_options, None if model is None else model.recipe)
    else:
        check_photo_options(photo_options, None if model is None else model.recipe)
        gallery = sw.Gallery.create(path, pictures=True) if model is None else sw.Gallery(path, model, pictures=True)
        output.print_text(f"Created {path}.")
    if folder is None:
        return

    # The command would otherwise hold these back until the server stops.
    with collecting(quiet=True) as diagnostics:
        numbers = gallery.add(folder, **photo_options)
    output.print_text(f"Added {output.counted(len(numbers), 'sample', 'samples')} from {folder}.")
    for diagnostic in diagnostics:
        output.print_to_stderr(str(diagnostic))
