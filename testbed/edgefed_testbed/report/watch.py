"""A read-only server for a folder's page. It has two addresses, and neither names a file."""

import hashlib
import re
import secrets
import socket
import threading
from pathlib import Path

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from edgefed.base.errors import InputError
from edgefed_testbed.deploy.addresses import join
from edgefed_testbed.report import build_page, has_results
from edgefed_testbed.report.html import render
from edgefed_testbed.report.page import Page

LOOPBACK_NAMES = {"localhost", "127.0.0.1", "::1"}
HEADERS = [
    ("Cache-Control", "no-store"),
    ("X-Content-Type-Options", "nosniff"),
    ("X-Frame-Options", "DENY"),
]


class WatchServer(uvicorn.Server):
    """Listens from the moment it is made, and answers while `serve_forever` runs."""

    def __init__(self, folder: Path, host: str, port: int) -> None:
        self.folder, self.host = folder, host
        self.token, self.html = secrets.token_urlsafe(16), render(None)
        self._lock = threading.Lock()
        self._stamp: object = None
        self._json = b""
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._listener = socket.create_server((host, port), family=family)
        except OSError as error:
            raise InputError(
                f"Cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port."
            ) from None
        self.port = self._listener.getsockname()[1]
        reachable = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.url = f"http://{join(reachable, self.port)}/{self.token}/"
        app = Starlette(routes=[Route("/{path:path}", self._answer)])
        # No log of requests, since its lines would hold the token.
        super().__init__(uvicorn.Config(app, log_level="error", ws="none", headers=HEADERS))

    def serve_forever(self) -> None:
        self.run([self._listener])

    def page_json(self) -> bytes:
        """Built again only when a file has changed, however many browsers ask."""
        with self._lock:
            try:
                files = {path: path.stat() for path in self.folder.glob("[!.]*")}
                stamp = {path: (each.st_mtime_ns, each.st_size) for path, each in files.items()}
                if stamp != self._stamp:
                    self._json, self._stamp = self._page().to_json().encode(), stamp
            except (InputError, OSError) as error:
                page = Page(self.folder.name, str(error), "cannot be read")
                self._json, self._stamp = page.to_json().encode(), None
            return self._json

    def _page(self) -> Page:
        if has_results(self.folder):
            return build_page(self.folder)
        return Page(self.folder.name, "The page fills in once there are results.", "waiting")

    def _answer(self, request: Request) -> Response:
        # Another site can point its own name at this address, but the browser then sends that name.
        name = re.sub(r"^\[(.*)\](:\d+)?$|:\d+$", r"\1", request.headers.get("host", "").lower())
        if name not in {*LOOPBACK_NAMES, self.host.lower(), request.scope["server"][0]}:
            raise HTTPException(403, "Use the host in the printed address.")
        token, slash, rest = request.path_params["path"].partition("/")
        if not secrets.compare_digest(token.encode(), self.token.encode()):
            raise HTTPException(403, "Open the whole address that was printed.")
        if not rest:
            return HTMLResponse(self.html) if slash else RedirectResponse(f"/{token}/")
        if rest != "page.json":
            raise HTTPException(404)
        body = self.page_json()
        tag = {"ETag": f'"{hashlib.sha256(body).hexdigest()[:32]}"'}
        if request.headers.get("if-none-match") == tag["ETag"]:
            return Response(None, 304, tag)
        return Response(body, 200, tag, "application/json")
