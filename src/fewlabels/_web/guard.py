"""Refuse every request that does not come from the page itself."""

from __future__ import annotations

import re
import secrets
from collections.abc import Collection
from dataclasses import dataclass

from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


@dataclass(frozen=True)
class Guard:
    """``names`` are those of this machine, beside the address that a request arrives at.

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
