"""The web application: its routes, its page and its OpenAPI description."""

from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse
from starlette.exceptions import HTTPException

import samewise
from samewise.server import schemas
from samewise.server.access import SESSION_SECONDS, Access, cookie_name, new_session, required_access
from samewise.server.errors import as_api_error
from samewise.server.gate import Gate
from samewise.server.routes import background, changes, downloads, lists, review, verdicts
from samewise.server.service import Service
from samewise.server.settings import ServerSettings

PAGE_FOLDER = Path(__file__).parent / "page"
MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}

REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": schemas.Problem, "description": "The request is refused. The code says why."},
    "503": {"model": schemas.Problem, "description": "The gallery's file cannot be used just now."},
}


def create_app(settings: ServerSettings) -> FastAPI:
    """Return the application for one worker."""
    app = FastAPI(
        title="Samewise",
        version=samewise.__version__,
        summary="Verify, identify and name the samples of a gallery.",
        # FastAPI's pages of documentation load scripts from another host.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = Service(settings)
    app.add_middleware(Gate, settings=settings)

    async def refuse(request: Request, error: Exception) -> Response:
        return as_api_error(error, settings).response()

    # The gate answers every other error. FastAPI would answer these two itself, in a form of its own.
    app.add_exception_handler(HTTPException, refuse)
    app.add_exception_handler(RequestValidationError, refuse)

    for routes in verdicts, changes, background, lists, review, downloads:
        app.include_router(routes.router, responses=REFUSALS)
    _add_page(app, settings)
    _describe_tokens(app.openapi())
    return app


def _add_page(app: FastAPI, settings: ServerSettings) -> None:
    page_files = {path.name: path for path in PAGE_FOLDER.iterdir() if path.suffix in MEDIA_TYPES}

    @app.get("/health", tags=["Server"])
    async def health() -> dict[str, str]:
        """Say that the server is running. This needs no token."""
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(PAGE_FOLDER / "index.html")

    @app.get("/page/{name}", include_in_schema=False)
    async def page_file(name: str) -> FileResponse:
        if name not in page_files:
            raise HTTPException(404)
        return FileResponse(page_files[name], media_type=MEDIA_TYPES[page_files[name].suffix])

    @app.get("/signed-in", include_in_schema=False)
    async def signed_in(request: Request) -> dict[str, bool]:
        return {"signed_in": request.state.access == Access.FULL}

    @app.post("/session", status_code=204, tags=["Server"], responses=REFUSALS)
    async def sign_in(request: Request, response: Response) -> None:
        """Exchange the token for a cookie, which a browser then sends by itself."""
        if "authorization" not in request.headers:
            raise HTTPException(401, "a cookie cannot renew itself; give the token", {"WWW-Authenticate": "Bearer"})
        is_encrypted = request.scope["scheme"] == "https" or request.headers.get("origin", "").startswith("https:")
        response.set_cookie(
            cookie_name(settings),
            new_session(settings),
            max_age=SESSION_SECONDS,
            secure=is_encrypted,
            httponly=True,
            samesite="strict",
        )

    @app.delete("/session", status_code=204, tags=["Server"], responses=REFUSALS)
    async def sign_out(response: Response) -> None:
        """Make the browser forget its cookie."""
        response.delete_cookie(cookie_name(settings))


def _describe_tokens(description: dict[str, Any]) -> None:
    """Say in the OpenAPI description which routes need a token. The gate checks it, so FastAPI does not know."""
    description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in description["paths"].items():
        if required_access(path) > Access.PUBLIC:
            for operation in operations.values():
                operation["security"] = [{"token": []}]
