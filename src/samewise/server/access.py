"""Who may ask for what: the tokens, the browser's cookie, and the checks on where a request comes from."""

import hashlib
import hmac
import time
from enum import IntEnum
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from samewise.server.errors import ApiError
from samewise.server.settings import ServerSettings

LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")
SESSION_SECONDS = 12 * 60 * 60
"""A browser stays signed in for a working day."""


class Access(IntEnum):
    """What a caller may do. Each level includes those before it."""

    PUBLIC = 0
    QUERY = 1
    FULL = 2


def required_access(path: str) -> Access:
    """Return what a path needs. Whatever is not listed here needs the full token, so a new route is closed."""
    if path in ("/", "/health", "/openapi.json", "/signed-in") or path.startswith("/page/"):
        return Access.PUBLIC
    if path in ("/v1/verify", "/v1/identify"):
        return Access.QUERY
    return Access.FULL


def checked_access(request: HTTPConnection, settings: ServerSettings) -> Access:
    """Return what the caller may do, or refuse the request."""
    _check_host(request, settings)
    required = required_access(request.scope["path"])
    granted = _granted_access(request, settings)
    if required == Access.PUBLIC:
        return granted
    _check_site(request, settings)
    if granted == Access.PUBLIC:
        message = 'this needs a valid token, in the header "Authorization: Bearer TOKEN"'
        raise ApiError(401, "no-token", message, {"WWW-Authenticate": "Bearer"})
    if granted < required:
        raise ApiError(403, "weak-token", "the query token can only verify and identify")
    return granted


def cookie_name(settings: ServerSettings) -> str:
    """Return a name of this gallery's own, since a browser shares its cookies among all the ports of a host."""
    return "samewise_" + hashlib.sha256(settings.gallery.encode(errors="replace")).hexdigest()[:8]


def new_session(settings: ServerSettings) -> str:
    """Return the value of a cookie. It is a signed time of expiry, so every worker can check it, and it is no token."""
    return _signed(str(int(time.time()) + SESSION_SECONDS), settings)


def _signed(expiry: str, settings: ServerSettings) -> str:
    signature = hmac.new(settings.token.encode(), f"session until {expiry}".encode(), "sha256")
    return f"{expiry}.{signature.hexdigest()}"


def _granted_access(request: HTTPConnection, settings: ServerSettings) -> Access:
    if "authorization" in request.headers:
        scheme, _, token = request.headers["authorization"].partition(" ")
        if scheme.lower() == "bearer" and _are_equal(token.strip(), settings.token):
            return Access.FULL
        if scheme.lower() == "bearer" and settings.query_token and _are_equal(token.strip(), settings.query_token):
            return Access.QUERY
        return Access.PUBLIC

    session = request.cookies.get(cookie_name(settings), "")
    expiry = session.partition(".")[0]
    if _are_equal(session, _signed(expiry, settings)) and int(expiry) > time.time():
        return Access.FULL
    return Access.PUBLIC


def _are_equal(given: str, secret: str) -> bool:
    """Compare in a time that says nothing of the secret."""
    return hmac.compare_digest(given.encode(), secret.encode())


def _check_host(request: HTTPConnection, settings: ServerSettings) -> None:
    """Refuse a foreign name. Another site could point its own name at this machine, and then read the answers."""
    if host_name(request.headers.get("host", "")) not in (*LOOPBACK_HOSTS, *settings.hosts):
        raise ApiError(400, "foreign-host", "this server does not answer under that host name; start it with that name")


def _check_site(request: HTTPConnection, settings: ServerSettings) -> None:
    """Refuse what a page of another site makes a browser send. A page on another port of this host counts too."""
    is_foreign = request.headers.get("sec-fetch-site", "none") not in ("none", "same-origin")
    if "origin" in request.headers:
        origin = request.headers["origin"].partition("://")[2]
        # A reverse proxy may have replaced the Host header, but then its own name is among the settings.
        is_proxy = host_name(origin) in settings.hosts and host_name(request.headers["host"]) in LOOPBACK_HOSTS
        is_foreign |= origin.lower() != request.headers["host"].lower() and not is_proxy
    if is_foreign:
        raise ApiError(403, "foreign-site", "requests from the pages of other sites are refused")


def host_name(host_and_port: str) -> str | None:
    """Return the name in a Host header, in lower case and without its port, or None if it is no such header.

    Examples
    --------
    >>> [host_name(host) for host in ("Example.org:8000", "[::1]:80", "me@localhost")]
    ['example.org', '::1', None]
    """
    try:
        parts = urlsplit(f"//{host_and_port}")
    except ValueError:
        return None
    if parts.netloc != host_and_port or "@" in host_and_port:
        return None
    return parts.hostname
