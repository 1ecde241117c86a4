"""The page's routes."""

from __future__ import annotations

import io
import secrets
import shutil
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from msgspec import DecodeError, Struct, ValidationError, convert, json
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import FileResponse, HTMLResponse, Response
from starlette.routing import Route

from fewlabels._core.errors import InputError
from fewlabels._core.study_files import PREDICTIONS, REPORT, is_study
from fewlabels._goals.goals import GOALS
from fewlabels._storage.study_record import user_name
from fewlabels._study.folder import check_unused
from fewlabels._tables.formats.pictures import read_picture
from fewlabels._web.guard import Guard
from fewlabels._web.settings import Settings
from fewlabels._web.starting import MAX_UPLOAD_BYTES, Start, begin, columns_as_read, upload_name
from fewlabels._web.workbench import Asking, Choosing, Listing, Saving, Wanting, Workbench

MAX_REQUEST_BYTES = 5_000_000

_Endpoint = Callable[[Request], Awaitable[Response]]


class _Picture(Struct):
    """``row`` is a key, so that no picture that a browser has kept can show for another row."""

    row: int
    column: str


class Site:
    """One folder, before and after it has a study. ``asks_name`` is for pages that people share."""

    def __init__(self, settings: Settings, asks_name: bool) -> None:
        self._settings, self._asks_name = settings, asks_name
        self._lock = threading.Lock()
        self._bench: Workbench | None = None
        self._upload: Path | None = None
        self._templates = Environment(
            loader=PackageLoader("fewlabels._web", "assets"),
            autoescape=True,
            undefined=StrictUndefined,
        )
        if not self._opened():
            check_unused(settings.folder)

    def app(self, key: str, names: Collection[str]) -> Starlette:
        @asynccontextmanager
        async def lifespan(_app: Starlette) -> AsyncIterator[None]:
            yield
            self.close()

        def api(path: str, method: str, kind: Any, answer: Callable[[Any], Any]) -> Route:
            return Route(f"/api/{path}", _endpoint(kind, answer), methods=[method])

        routes = [
            Route("/", self._page),
            Route(f"/{REPORT}", lambda _: self._result(REPORT)),
            Route(f"/{PREDICTIONS}", lambda _: self._result(PREDICTIONS)),
            api("study", "GET", Listing, lambda listing: self.bench.study(listing.who)),
            api("study", "POST", Start, self._start),
            api("study", "PATCH", Choosing, lambda choosing: self.bench.choose(choosing)),
            Route("/api/pool", self._take_upload, methods=["PUT"]),
            api("pool", "POST", Start, lambda start: columns_as_read(self._pool(start), start)),
            api("rows", "POST", Wanting, lambda wanting: self.bench.rows(wanting)),
            api("labels", "GET", Listing, lambda listing: self.bench.table(listing)),
            api("labels", "POST", Saving, lambda saving: self.bench.save(saving)),
            api("batches", "POST", Asking, lambda asking: self.bench.ask(asking)),
            api("picture", "GET", _Picture, self._picture),
        ]
        return Starlette(
            routes=routes,
            middleware=[Middleware(Guard, key=key, names=names)],
            exception_handlers=dict.fromkeys(
                [HTTPException, InputError, OSError, Exception], _failure
            ),
            lifespan=lifespan,
        )

    def close(self) -> None:
        self._forget_upload()
        if self._bench:
            self._bench.close()

    @property
    def bench(self) -> Workbench:
        if bench := self._opened():
            return bench
        raise HTTPException(409, f"{self._settings.folder} has no study yet.")

    def _opened(self) -> Workbench | None:
        """A command may have started the study since the page was opened."""
        with self._lock:
            if self._bench is None and is_study(self._settings.folder):
                self._bench = Workbench(self._settings)
            return self._bench

    def _page(self, _request: Request) -> Response:
        bench, nonce = self._opened(), secrets.token_urlsafe()
        html = self._templates.get_template(f"{'label' if bench else 'start'}.html.jinja").render(
            nonce=nonce,
            folder=self._settings.folder.resolve().name,
            goals=list(GOALS),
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

    def _result(self, name: str) -> Response:
        if not (path := self._settings.folder / name).is_file():
            raise HTTPException(404, f"There is no {name} until the first fit.")
        if name != REPORT:
            return FileResponse(path, media_type="text/csv", filename=name)
        policy = "sandbox; default-src 'none'; img-src data:; style-src 'unsafe-inline'"
        return HTMLResponse(path.read_bytes(), headers={"Content-Security-Policy": policy})

    def _picture(self, wanted: _Picture) -> Response:
        bench = self.bench
        if not (found := bench.cards.picture(bench.worklist(), wanted.row, wanted.column)):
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
        if await run_in_threadpool(self._opened):
            raise HTTPException(409, "This folder already has a study. Reload the page.")
        content = await _body(request, MAX_UPLOAD_BYTES)
        self._forget_upload()
        self._upload = Path(mkdtemp()) / upload_name(request.query_params.get("name", ""))
        await run_in_threadpool(self._upload.write_bytes, content)
        return _json({"name": self._upload.name})

    def _start(self, start: Start) -> dict[str, Any]:
        check_unused(self._settings.folder)
        begin(self._settings.folder, self._pool(start), start)
        self._forget_upload()
        return {"targets": self.bench.worklist().targets}

    def _pool(self, start: Start) -> Path:
        if not start.pictures:
            if self._upload is None:
                raise InputError("No table has been uploaded. Choose one first.")
            return self._upload
        folder = Path(start.pictures).expanduser()
        if self._asks_name and folder != self._settings.images:
            raise InputError("A shared page can start only from the folder given with --images.")
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder. Give the one that has the pictures.")
        return folder

    def _forget_upload(self) -> None:
        if self._upload:
            shutil.rmtree(self._upload.parent, ignore_errors=True)
        self._upload = None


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
    if isinstance(error, OSError):
        name, remedy = Path(error.filename or "A file").name, "Check the folder and the free space."
        return _json({"error": f"{name} could not be written: {error.strerror}. {remedy}"}, 507)
    if isinstance(error, InputError):
        return _json({"error": str(error)}, 422)
    return _json({"error": f"That failed, through a fault in fewlabels ({error!r})."}, 500)


def _json(content: Any, status: int = 200) -> Response:
    return Response(json.encode(content), status, media_type="application/json")
