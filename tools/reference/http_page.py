"""The page on the HTTP API, from the server's OpenAPI description."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import samewise as sw
from samewise.server.access import Access, required_access
from samewise.server.app import create_app
from samewise.server.schemas import LARGEST_NUMBER
from samewise.server.settings import ServerSettings
from tools.reference import markdown

Json = dict[str, Any]

INTRODUCTION = """\
This page lists the routes of `samewise serve`, with what each one takes and answers. [The server](server.md) explains
how to start it, and [the glossary](glossary.md) explains the terms. A running server gives the same description in
OpenAPI form at `/openapi.json`.

Send a token in the header `Authorization: Bearer TOKEN`. The **full** token, which is set by `SAMEWISE_TOKEN`, may use
every route. The **query** token, which is set by `SAMEWISE_QUERY_TOKEN`, may use only the routes that name it below.

A route that refuses a request answers with a status from 400 to 499 and a [`Problem`](#problem). If the gallery's file
cannot be used just now, the status is 503, and the answer is a `Problem` too. [The server](server.md) lists the
codes."""

TOKENS = {Access.PUBLIC: "none", Access.QUERY: "query or full", Access.FULL: "full"}
"""OpenAPI says only whether a route needs a token. Which token it needs comes from the server's own rule."""

BODY_FORMATS = {"application/json": "JSON", "multipart/form-data": "a multipart form"}

GENERIC_NAME = re.compile(r"(?P<container>[A-Za-z]+)_(?P<item>[A-Za-z]+)_")
"""The name that Pydantic gives to a generic schema, such as Page_Job_ for a page of jobs."""

BOUNDS = (
    ("minimum", "maximum", ""),
    ("minLength", "maxLength", " characters"),
    ("minItems", "maxItems", " items"),
)
"""The keywords of JSON Schema for a lower and an upper bound, with their unit."""


@dataclass(frozen=True)
class Route:
    """One method on one path, with its OpenAPI operation."""

    method: str
    path: str
    operation: Json

    @property
    def heading(self) -> str:
        """The heading of its section."""
        return f"`{self.method.upper()} {self.path}`"

    @property
    def token(self) -> str:
        """The tokens that may use it."""
        return TOKENS[required_access(self.path)]


def http_page() -> str:
    """Return the text of http.md."""
    description = openapi_description()
    schemas = description["components"]["schemas"]
    routes_by_tag: dict[str, list[Route]] = {}
    for path, operations in description["paths"].items():
        for method, operation in operations.items():
            routes_by_tag.setdefault(operation["tags"][0], []).append(Route(method, path, operation))

    overview = [
        (markdown.link(route.heading), route.token, markdown.first_sentence(route.operation["description"]))
        for routes in routes_by_tag.values()
        for route in routes
    ]
    blocks = ["# HTTP API", INTRODUCTION, markdown.table(["Route", "Token", "What it does"], overview)]
    for tag, routes in routes_by_tag.items():
        blocks.append(f"## {tag}")
        for route in routes:
            blocks += _route_section(route, schemas)
    blocks += _answers_section(schemas)
    return markdown.page(blocks)


def openapi_description() -> Json:
    """Return the server's description of itself. The application needs a gallery, so it gets an empty one."""
    with TemporaryDirectory() as folder:
        gallery = Path(folder, "empty.gallery")
        sw.Gallery.create(gallery)
        return create_app(ServerSettings(str(gallery), folder, token="unused")).openapi()


def _route_section(route: Route, schemas: Json) -> Iterator[str]:
    yield f"### {route.heading}"
    yield from markdown.paragraphs(route.operation["description"])
    facts = [f"- Token: {route.token}."]
    for status, response in route.operation["responses"].items():
        if status.startswith("2"):
            facts.append(f"- Answer: status {status}, with {_content_of(response)}.")
    yield "\n".join(facts)

    parameters = route.operation.get("parameters", [])
    if parameters:
        rows = [
            (f"`{one['name']}`", one["in"], _type_of(one["schema"]), _input_meaning(one["schema"], one["required"]))
            for one in parameters
        ]
        yield markdown.table(["Parameter", "In", "Type", "Meaning"], rows)
    if "requestBody" in route.operation:
        yield from _request_body(route.operation["requestBody"], schemas)


def _content_of(response: Json) -> str:
    if "content" not in response:
        return "no body"
    ((media_type, content),) = response["content"].items()
    if media_type == "application/json":
        return f"JSON of the type {_type_of(content['schema'])}"
    return f"a file of the type `{media_type}`"


def _request_body(body: Json, schemas: Json) -> Iterator[str]:
    for place, (media_type, content) in enumerate(body["content"].items()):
        if place > 0:
            yield f"Or the body is {BODY_FORMATS[media_type]}:"
        elif body.get("required"):
            yield f"The body is {BODY_FORMATS[media_type]}:"
        else:
            yield f"The body is optional. It is {BODY_FORMATS[media_type]}:"

        schema = content["schema"].get("anyOf", [content["schema"]])[0]
        if "$ref" in schema:
            schema = schemas[_referenced_name(schema)]
        required = schema.get("required", [])
        rows = [
            (f"`{name}`", _type_of(field), _input_meaning(field, name in required))
            for name, field in schema["properties"].items()
        ]
        yield markdown.table(["Field", "Type", "Meaning"], rows)


def _input_meaning(schema: Json, is_required: bool) -> str:
    sentences = [markdown.escape(schema.get("description", ""))]
    if is_required:
        sentences.append("Required.")
    elif schema.get("default") is not None:
        sentences.append(f"The default is `{json.dumps(schema['default'])}`.")
    return " ".join(sentences).strip()


def _answers_section(schemas: Json) -> Iterator[str]:
    """Describe the objects in answers. A request's schema is called ...Body, and it stands with its route."""
    yield "## Objects in answers"
    containers = set()
    for name, schema in sorted(schemas.items()):
        if name.endswith("Body"):
            continue
        generic = GENERIC_NAME.fullmatch(name)
        if generic is None:
            yield f"### `{name}`"
            yield from markdown.paragraphs(schema.get("description", ""))
            yield _answer_table(schema)
        elif generic["container"] not in containers:
            containers.add(generic["container"])
            yield f"### `{generic['container']}`"
            yield "Each route that gives this answer says what kind of object the list holds."
            yield _answer_table(schema).replace(markdown.link(f"`{generic['item']}`"), "objects")


def _answer_table(schema: Json) -> str:
    rows = [
        (f"`{name}`", _type_of(field), markdown.escape(field.get("description", "")))
        for name, field in schema["properties"].items()
    ]
    return markdown.table(["Field", "Type", "Meaning"], rows)


def _type_of(schema: Json) -> str:
    """Return the type of a value in words, with its bounds."""
    if "$ref" in schema:
        return _link_to_schema(_referenced_name(schema))
    if "anyOf" in schema:
        return ", or ".join(_type_of(choice) for choice in schema["anyOf"])
    if "enum" in schema or "const" in schema:
        values = schema.get("enum") or [schema["const"]]
        return " or ".join(f"`{json.dumps(value)}`" for value in values)
    if schema.get("format") == "binary":
        return "file"
    if schema["type"] == "array":
        return f"list{_bounds_of(schema)} of {_item_type_of(schema['items'])}"
    return schema["type"] + _bounds_of(schema)


def _item_type_of(schema: Json) -> str:
    """Return the type of a list's items. It has no comma, since a comma sets off an alternative to the whole list."""
    if "anyOf" in schema:
        return " or ".join(_type_of(choice) for choice in schema["anyOf"])
    return _type_of(schema)


def _bounds_of(schema: Json) -> str:
    """Return the bounds of a value in brackets, or an empty text if it has none that a caller could meet."""
    bounds = []
    for low_keyword, high_keyword, unit in BOUNDS:
        if low_keyword in schema and schema.get(high_keyword, LARGEST_NUMBER) < LARGEST_NUMBER:
            bounds.append(f"{schema[low_keyword]:,g} to {schema[high_keyword]:,g}{unit}")
        elif low_keyword in schema:
            bounds.append(f"{schema[low_keyword]:,g} or more{unit}")
        elif high_keyword in schema:
            bounds.append(f"at most {schema[high_keyword]:,g}{unit}")
    if "exclusiveMinimum" in schema:
        bounds.append(f"above {schema['exclusiveMinimum']:,g}")
    if "exclusiveMaximum" in schema:
        bounds.append(f"below {schema['exclusiveMaximum']:,g}")
    if not bounds:
        return ""
    return f" ({' and '.join(bounds)})"


def _referenced_name(schema: Json) -> str:
    return schema["$ref"].rpartition("/")[2]


def _link_to_schema(name: str) -> str:
    generic = GENERIC_NAME.fullmatch(name)
    if generic is None:
        return markdown.link(f"`{name}`")
    return f"{_link_to_schema(generic['container'])} of {_link_to_schema(generic['item'])}"
