"""The server's routes, and the guard that keeps all but its user out."""

import json
import secrets
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crispflow.labelling.workshop import Workshop
from crispflow.types import InputError

_PAGE = Path(__file__).parent / "page"
# Windows' registry may have other ideas of these, and browsers then refuse the modules.
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
_HEADERS = {
    "content-security-policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    "cache-control": "no-store",
}
_PICTURES = ("picture", "thumbnail", "edges", "contours")
_ACTIONS = ("prepare", "pick", "correct", "snap", "region", "find", "split", "edit", "track")
Endpoint = Callable[[Request], Coroutine[Any, Any, Response]]


def application(workshop: Workshop, token: str, port: int) -> ASGIApp:
    """Everything lies below ``/TOKEN/``, so the page's own relative addresses carry the token."""

    def page_file(file: Path) -> Endpoint:
        async def send(_: Request) -> Response:
            return FileResponse(file, media_type=_MEDIA_TYPES[file.suffix])

        return send

    async def overview(_: Request) -> Response:
        return await _answer(workshop.overview)

    def of_image(name: str) -> Endpoint:
        async def send(request: Request) -> Response:
            number, body = request.path_params["number"], await request.body()
            if number >= len(workshop.images):
                return _json({"error": "there is no such image"}, 404)
            return await _answer(
                lambda: getattr(workshop, name)(number, *([json.loads(body)] if name in _ACTIONS else []))
            )

        return send

    files = {file.name: file for file in _PAGE.iterdir() if file.suffix in _MEDIA_TYPES} | {"": _PAGE / "index.html"}
    routes = [Route(f"/{token}/{name}", page_file(file)) for name, file in files.items()]
    routes.append(Route(f"/{token}/overview", overview))
    for name in ("objects", *_PICTURES, *_ACTIONS):
        method = "POST" if name in _ACTIONS else "GET"
        routes.append(Route(f"/{token}/images/{{number:int}}/{name}", of_image(name), methods=[method]))
    return _guarded(Starlette(routes=routes), token, port)


async def _answer(work: Callable[[], Any]) -> Response:
    try:
        result = await run_in_threadpool(work)
    except InputError as error:
        return _json({"error": str(error)}, 422)
    except OSError as error:
        return _json({"error": f"{error.strerror or error}" + (f": {error.filename}" if error.filename else "")}, 507)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        return _json({"error": f"the request is not one of this page's: {error!r}"}, 400)
    if isinstance(result, tuple):
        return Response(result[0], media_type=result[1])
    if isinstance(result, dict):
        return _json(result)
    return StreamingResponse((json.dumps(line) + "\n" for line in result), media_type="application/x-ndjson")


def _json(content: Any, status: int = 200) -> Response:
    """In ASCII, since a file's name need not be valid Unicode."""
    return Response(json.dumps(content, separators=(",", ":")), status, media_type="application/json")


def _guarded(app: ASGIApp, token: str, port: int) -> ASGIApp:
    """Another site may point its name at this machine, which shows in Host; or post to it, which shows in Origin."""
    hosts = {f"{name}:{port}" for name in ("127.0.0.1", "localhost")}

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers, given = Headers(scope=scope), scope["path"].removeprefix("/").partition("/")[0]
        own_origin = f"http://{headers.get('host')}"
        is_local = headers.get("host") in hosts and headers.get("origin", own_origin) == own_origin
        is_allowed = is_local and secrets.compare_digest(given.encode(errors="replace"), token.encode())
        refusal = PlainTextResponse("Open the link that crispflow label printed.", 403)
        await (app if is_allowed else refusal)(scope, receive, with_headers)

    return guard
