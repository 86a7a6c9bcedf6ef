"""A read-only server for a folder's page. It has two addresses, and neither names a file."""

import hashlib
import secrets
import socket
import threading
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from socketserver import TCPServer
from typing import Any
from urllib.parse import urlsplit

from edgefed.base.errors import InputError
from edgefed_testbed.report import build_page, has_results
from edgefed_testbed.report.html import render
from edgefed_testbed.report.page import Page

MOST_CONNECTIONS = 64
LOOPBACK_NAMES = {"localhost", "127.0.0.1", "::1"}


class WatchServer(ThreadingHTTPServer):
    def __init__(self, folder: Path, host: str, port: int) -> None:
        self.folder, self.host = folder, host
        self.token, self.html = secrets.token_urlsafe(16), render(None)
        self._connections = threading.BoundedSemaphore(MOST_CONNECTIONS)
        self._lock = threading.Lock()
        self._stamp: object = None
        self._json = b""
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise InputError(
                f"Cannot listen on {host}, port {port}: {error.strerror}. Change --host or --port."
            ) from None

    @property
    def url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return (
            f"http://{f'[{host}]' if ':' in host else host}:{self.server_address[1]}/{self.token}/"
        )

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

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # HTTPServer's would ask DNS for this machine's name

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._connections.acquire(blocking=False)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            with suppress(ConnectionError):
                super().finish_request(request, client_address)
        finally:
            self._connections.release()


class _Handler(BaseHTTPRequestHandler):
    server: WatchServer
    timeout = 10  # seconds that a silent peer may hold a connection

    def do_GET(self) -> None:
        token, slash, rest = self.path.partition("?")[0].removeprefix("/").partition("/")
        if not self._host_is_ours():
            self.send_error(HTTPStatus.FORBIDDEN, explain="Use the host in the printed address")
        elif not secrets.compare_digest(token.encode(), self.server.token.encode()):
            self.send_error(HTTPStatus.FORBIDDEN, explain="Open the whole address that was printed")
        elif not slash:
            self._reply(HTTPStatus.FOUND, {"Location": f"/{token}/"})
        elif rest == "":
            self._reply(
                HTTPStatus.OK, {"Content-Type": "text/html; charset=utf-8"}, self.server.html
            )
        elif rest == "page.json":
            body = self.server.page_json()
            tag = f'"{hashlib.sha256(body).hexdigest()[:32]}"'
            if self.headers["If-None-Match"] == tag:
                self._reply(HTTPStatus.NOT_MODIFIED, {"ETag": tag})
            else:
                self._reply(HTTPStatus.OK, {"ETag": tag, "Content-Type": "application/json"}, body)
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def log_message(self, *_: Any) -> None:
        pass  # the lines would hold the token

    def _host_is_ours(self) -> bool:
        """Another site can point its own name at this address, but the browser then says so."""
        try:
            name = urlsplit(f"//{self.headers['Host'] or ''}").hostname
        except ValueError:
            return False
        return name in {*LOOPBACK_NAMES, self.server.host.lower(), self.connection.getsockname()[0]}

    def _reply(self, status: HTTPStatus, headers: dict[str, str], body: bytes = b"") -> None:
        self.send_response(status)
        headers |= {
            "Content-Length": str(len(body)),
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
            "X-Frame-Options": "DENY",
        }
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)
