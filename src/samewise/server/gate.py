"""What every request passes through: the access check, the limit on its size, safe headers, errors and the log."""

import time

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from samewise.core.diagnostics import collecting
from samewise.server.access import Access, checked_access
from samewise.server.errors import ApiError, as_api_error, logger, too_large
from samewise.server.limits import MAX_BODY_BYTES, MAX_JSON_BYTES
from samewise.server.settings import ServerSettings

SAFE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; object-src 'none'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",  # An erased picture must not live on in a browser's cache.
}


class Gate:
    """An ASGI middleware. It decides on access before any of the body is read.

    A route finds the caller's `access` and the library's `diagnostics` in `request.state`. The diagnostics may quote
    names, so they go only to the caller, and never to the log.
    """

    def __init__(self, app: ASGIApp, settings: ServerSettings) -> None:
        self.app = app
        self.settings = settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one request."""
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        request = HTTPConnection(scope)
        request.state.access = Access.PUBLIC
        start_time = time.perf_counter()
        status = None

        async def send_safely(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(SAFE_HEADERS)
            await send(message)

        try:
            request.state.access = checked_access(request, self.settings)
            with collecting(quiet=True) as request.state.diagnostics:
                await self.app(scope, _within_limit(request, receive), send_safely)
        except ClientDisconnect:
            return
        except Exception as error:
            refusal = as_api_error(error, self.settings, request.state.access == Access.FULL)
            if status is None:
                await refusal.response()(scope, receive, send_safely)

        # The path that was asked for may hold anything, so the log has only the route that it matched.
        route = getattr(scope.get("route"), "path", "-")
        logger.info("%s %s %s %.0f ms", scope["method"], route, status, 1_000 * (time.perf_counter() - start_time))


def is_multipart(request: HTTPConnection) -> bool:
    """Return whether a request is an upload of files."""
    return request.headers.get("content-type", "").lower().startswith("multipart/form-data")


def _within_limit(request: HTTPConnection, receive: Receive) -> Receive:
    """Refuse a body that says it is too large at once, and any other as soon as it proves so."""
    limit = MAX_BODY_BYTES if is_multipart(request) else MAX_JSON_BYTES

    def refusal() -> ApiError:
        return too_large(f"this kind of request may have at most {limit // 2**20} MB; send it in parts")

    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal()
    n_received = 0

    async def receive_counted() -> Message:
        nonlocal n_received
        message = await receive()
        n_received += len(message.get("body", b""))
        if n_received > limit:
            raise refusal()
        return message

    return receive_counted
