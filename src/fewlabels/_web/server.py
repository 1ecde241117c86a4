"""Listen on a port, and serve the page there."""

from __future__ import annotations

import errno
import ipaddress
import logging
import secrets
import socket
from contextlib import closing, suppress

import uvicorn

from fewlabels._core.errors import InputError, quoted
from fewlabels._web.app import Site
from fewlabels._web.settings import PageSettings

# Browsers keep unsaved labels by port, so a restart should come back to the same one.
USUAL_PORT = 8742


class Server:
    """It listens from the start, so ``address`` may be opened before ``run`` is called."""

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
        """Until Ctrl-C or ``stop``."""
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
