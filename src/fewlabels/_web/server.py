"""Serve the page's routes on a port, and refuse every request from elsewhere."""

from __future__ import annotations

import errno
import io
import ipaddress
import logging
import re
import secrets
import socket
import threading
from collections.abc import Awaitable, Callable, Collection
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import uvicorn
from jinja2 import Environment, PackageLoader, StrictUndefined
from msgspec import DecodeError, Struct, ValidationError, convert, json
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fewlabels._core.errors import InputError, quoted
from fewlabels._core.files import JOURNAL, REPORT, is_study
from fewlabels._storage.study_record import user_name
from fewlabels._study.folder import check_unused
from fewlabels._study.labelling.exchange import history_lines
from fewlabels._tables.formats.pictures import read_picture
from fewlabels._web.refits import Given, PageSettings
from fewlabels._web.starting import MAX_UPLOAD_BYTES, Start, Uploads, begin, columns_as_read
from fewlabels._web.study_api import (
    ChoiceRequest,
    CommandRequest,
    RowsRequest,
    SaveRequest,
    StudyApi,
    TableRequest,
)

# Browsers keep unsaved labels by port, so a restart should come back to the same one.
USUAL_PORT = 8742

MAX_REQUEST_BYTES = 5_000_000

_Endpoint = Callable[[Request], Awaitable[Response]]

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Server:
    """The page's server. It listens at once, so ``address`` may be opened before ``run``."""

    def __init__(
        self, settings: PageSettings, host: str = "127.0.0.1", port: int | None = None
    ) -> None:
        self._socket = _listening(host, port)
        try:
            address, port = self._socket.getsockname()[:2]
            self.is_local = ipaddress.ip_address(address).is_loopback
            self.site = Site(settings, asks_name=settings.second_opinion > 0 or not self.is_local)
        except BaseException:
            self._socket.close()
            raise
        name = socket.gethostname() if ipaddress.ip_address(address).is_unspecified else host
        key = secrets.token_urlsafe(24)
        self.address = f"http://{f'[{name}]' if ':' in name else name}:{port}/?key={key}"
        # A log of requests would hold the key.
        config = uvicorn.Config(
            self.site.app(key, {name, "localhost", "127.0.0.1"}),
            log_config=None,
            access_log=False,
            proxy_headers=False,
            ws="none",
            lifespan="off",
            timeout_graceful_shutdown=3,
        )
        self._uvicorn = uvicorn.Server(config)

    def run(self) -> None:
        """Serve until Ctrl-C or ``stop``."""
        # Requests that are cut short by stopping are no faults to report.
        log, is_wanted = logging.getLogger("uvicorn.error"), lambda _: not self._uvicorn.should_exit
        log.addFilter(is_wanted)
        with self._socket, suppress(KeyboardInterrupt), closing(self.site):
            self._uvicorn.run([self._socket])
        log.removeFilter(is_wanted)

    def stop(self) -> None:
        self._uvicorn.should_exit = True


def _listening(host: str, port: int | None) -> socket.socket:
    if port is not None and not 0 <= port < 2**16:
        raise InputError(f"There is no port {port}. Give one up to 65535, or 0 for a free one.")
    if not host.strip():
        raise InputError("--host is blank. Give an address of this machine, or leave it out.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, USUAL_PORT if port is None else port), family=family)
    except (OSError, TypeError) as error:
        is_taken = getattr(error, "errno", None) == errno.EADDRINUSE
        if port is None and is_taken:
            return _listening(host, 0)
        raise InputError(
            f"Port {port} is in use. Give another, or --port 0 for a free one."
            if is_taken
            else f"The page cannot listen on {quoted(host)} ({error}). Check --host and --port."
        ) from None
    # Without it, a reply that leaves in two parts waits 40 ms for the first to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Picture(Struct):
    """A request for a picture. ``row`` is a key, so that a cached one shows for no other row."""

    row: int
    column: str


class _Plot(Struct):
    """A request for a plot."""

    digest: str


class Site:
    """One folder, before and after it has a study. ``asks_name`` is for pages that people share."""

    def __init__(self, settings: PageSettings, asks_name: bool) -> None:
        self._settings, self._asks_name = settings, asks_name
        self._lock, self._starting = threading.Lock(), threading.Lock()
        self._study_api: StudyApi | None = None
        self._uploads = Uploads()
        self._templates = Environment(
            loader=PackageLoader("fewlabels._web", "assets"),
            autoescape=True,
            undefined=StrictUndefined,
        )
        if not self._opened():
            check_unused(settings.folder)

    def app(self, key: str, names: Collection[str]) -> Starlette:
        def api(path: str, method: str, kind: Any, answer: Callable[[Any], Any]) -> Route:
            return Route(f"/api/{path}", _endpoint(kind, answer), methods=[method])

        routes = [
            Route("/", self._page),
            api("study", "GET", TableRequest, lambda listing: self.study_api.study(listing.who)),
            api("study", "POST", Start, self._start),
            api("study", "PATCH", ChoiceRequest, self._choose),
            Route("/api/pool", self._take_upload, methods=["PUT"]),
            api("pool", "POST", Start, self._read),
            api("rows", "POST", RowsRequest, lambda wanting: self.study_api.rows(wanting)),
            api("labels", "GET", TableRequest, lambda listing: self.study_api.table(listing)),
            api("labels", "POST", SaveRequest, lambda saving: self.study_api.save(saving)),
            api("commands", "POST", CommandRequest, self._run),
            api("picture", "GET", _Picture, self._picture),
            api("plot", "GET", _Plot, self._plot),
            Route("/{name}", self._output),
        ]
        return Starlette(
            routes=routes,
            middleware=[Middleware(Guard, key=key, names=names)],
            exception_handlers=dict.fromkeys(
                [HTTPException, ClientDisconnect, InputError, OSError, Exception], _failure
            ),
        )

    def close(self) -> None:
        self._uploads.clear()
        if self._study_api:
            self._study_api.close()

    @property
    def study_api(self) -> StudyApi:
        if study_api := self._opened():
            return study_api
        raise HTTPException(409, f"{self._settings.folder} has no study yet.")

    def _opened(self) -> StudyApi | None:
        """The open study, if there is one. A command may have started it since the page opened."""
        with self._lock:
            if self._study_api is None and is_study(self._settings.folder):
                self._study_api = StudyApi(self._settings)
            return self._study_api

    def _page(self, _request: Request) -> Response:
        study_api, nonce = self._opened(), secrets.token_urlsafe()
        html = self._templates.get_template(
            f"{'label' if study_api else 'start'}.html.jinja"
        ).render(
            nonce=nonce,
            folder=self._settings.folder.resolve().name,
            options=json.encode(self._settings.commands.options()).decode(),
            is_shared=self._asks_name,
            pictures=self._settings.images or "",
            limit=MAX_UPLOAD_BYTES,
            who="" if self._asks_name else user_name(),
        )
        policy = (
            f"default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; "
            "img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; "
            "frame-ancestors 'none'"
        )
        return HTMLResponse(html, headers={"Content-Security-Policy": policy})

    def _output(self, request: Request) -> Response:
        name, worklist = request.path_params["name"], self.study_api.worklist()
        if name not in self.study_api.outputs(worklist):
            raise HTTPException(404, "The study has no such file.")
        if name == JOURNAL:
            return Response(history_lines(worklist.state.stored), media_type="application/jsonl")
        path = self._settings.folder / name
        if name != REPORT:
            return FileResponse(path, filename=name)
        policy = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"
        return HTMLResponse(path.read_bytes(), headers={"Content-Security-Policy": policy})

    def _plot(self, wanted: _Plot) -> Response:
        for each in self.study_api.refits.summaries:
            if wanted.digest in each.pictures:
                return Response(each.pictures[wanted.digest], media_type="image/png")
        raise HTTPException(404, "That plot is from an earlier fit.")

    def _picture(self, wanted: _Picture) -> Response:
        study_api = self.study_api
        if not (found := study_api.cards.picture(study_api.worklist(), wanted.row, wanted.column)):
            raise HTTPException(404, "That cell names no picture under the images' folder.")
        # The next rows' pictures are fetched ahead, and must then be at hand.
        headers = {"Cache-Control": "private, max-age=600"}
        kind = found.suffix[1:].lower().replace("jpg", "jpeg")
        # Few browsers show TIFF.
        if kind.startswith("tif") and not isinstance(picture := read_picture(found), str):
            picture.save(content := io.BytesIO(), "PNG")
            return Response(content.getvalue(), media_type="image/png", headers=headers)
        return FileResponse(found, media_type=f"image/{kind}", headers=headers)

    async def _take_upload(self, request: Request) -> Response:
        await run_in_threadpool(self._check_new)
        tab, name = (request.query_params.get(each, "") for each in ("tab", "name"))
        content = await _body(request, MAX_UPLOAD_BYTES)
        await run_in_threadpool(self._uploads.put, tab, name, content)
        return _json({})

    def _read(self, start: Start) -> dict[str, Any]:
        return columns_as_read(self._settings, self._pool(start), start)

    def _start(self, start: Start) -> dict[str, Any]:
        with self._starting:
            begin(self._settings, self._pool(start), start)
            self._uploads.clear()
        return {}

    def _run(self, running: CommandRequest) -> dict[str, Any]:
        self._check_private(running.path, running.options)
        return self.study_api.run(running)

    def _choose(self, choosing: ChoiceRequest) -> dict[str, Any]:
        self._check_private(choosing.pictures or "", {})
        return self.study_api.choose(choosing)

    def _pool(self, start: Start) -> Path:
        self._check_new()
        self._check_private(start.path, start.options)
        return Path(start.path).expanduser() if start.path else self._uploads.get(start.tab)

    def _check_new(self) -> None:
        if self._opened():
            raise HTTPException(409, "A study has meanwhile been started here. Reload to see it.")

    def _check_private(self, path: str, given: Given) -> None:
        """Whoever has a shared page's address must not choose which files this machine reads."""
        is_other = path and Path(path) != self._settings.images
        if self._asks_name and (is_other or given.keys() & {"encoder", "vectors"}):
            raise InputError("A shared page opens no path but the folder that it was started with.")


def _endpoint(kind: Any, answer: Callable[[Any], Any]) -> _Endpoint:
    """Decode the query of a GET, or else the body, and answer on a thread."""

    async def endpoint(request: Request) -> Response:
        try:
            if request.method in ("GET", "HEAD"):
                query = {name: own for name, own in request.query_params.items() if name != "key"}
                given = convert(query, kind, strict=False)
            else:
                given = json.decode(await _body(request, MAX_REQUEST_BYTES), type=kind)
        except (DecodeError, ValidationError, UnicodeError, RecursionError) as error:
            raise InputError(f"The request cannot be used: {error}.") from None
        result = await run_in_threadpool(answer, given)
        return result if isinstance(result, Response) else _json(result)

    return endpoint


async def _body(request: Request, limit: int) -> bytearray:
    message = f"That is over {limit / 1e6:g} MB, which is the limit here."
    if int(request.headers.get("content-length", 0)) > limit:
        raise HTTPException(413, message)
    content = bytearray()
    async for chunk in request.stream():
        content += chunk
        if len(content) > limit:
            raise HTTPException(413, message)
    return content


def _failure(_request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return _json({"error": error.detail}, error.status_code)
    if isinstance(error, ClientDisconnect):
        return Response(status_code=400)
    if isinstance(error, OSError):
        name, remedy = Path(error.filename or "A file").name, "Check the folder and the free space."
        return _json({"error": f"{name} could not be written: {error.strerror}. {remedy}"}, 507)
    if isinstance(error, InputError):
        return _json({"error": str(error)}, 422)
    return _json({"error": f"That failed, through a fault in fewlabels ({error!r})."}, 500)


def _json(content: Any, status: int = 200) -> Response:
    return Response(json.encode(content), status, media_type="application/json")


@dataclass(frozen=True)
class Guard:
    """Refuses requests from elsewhere. ``names`` are this machine's, beside its address.

    Any port will do, since a tunnel may forward another. The key is in no cookie, since a browser
    would send that to every port of the host.
    """

    app: ASGIApp
    key: str
    names: Collection[str]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in _HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        refusal = scope["type"] != "lifespan" and self._refusal(HTTPConnection(scope))
        app = PlainTextResponse(refusal, 403) if refusal else self.app
        await app(scope, receive, send_guarded)

    def _refusal(self, request: HTTPConnection) -> str | None:
        names = {name.lower() for name in (request.scope["server"][0], *self.names)}
        host = request.headers.get("host", "").lower()
        is_own = re.sub(r":\d+$", "", host).strip("[]") in names
        if not is_own or request.headers.get("origin") not in (None, f"http://{host}"):
            return "This page answers only at the address that fewlabels label printed."
        if not secrets.compare_digest(
            request.query_params.get("key", "").encode(), self.key.encode()
        ):
            return "The key is missing or old. Open the whole address that fewlabels label printed."
        return None
