"""HTTP servers of the tests' own, on loopback."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Seen(NamedTuple):
    method: str
    target: str
    headers: dict
    body: bytes = b""


class Server(NamedTuple):
    port: int
    seen: list

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"


class _Handler(BaseHTTPRequestHandler):
    """Answers for any host, also after CONNECT, so it can stand in for a company's proxy."""

    protocol_version = "HTTP/1.1"

    def do_CONNECT(self):
        self.server.seen.append(Seen(self.command, self.path, dict(self.headers)))
        self.send_response(200)
        self.end_headers()
        self.close_connection = False

    def _answer(self):
        self.server.seen.append(Seen(self.command, self.path, dict(self.headers), self._body()))
        path = "/" + self.path.split("/", 3)[3] if "://" in self.path else self.path
        content = self.server.files.get(path, b"hello")
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        if isinstance(content, bytes):
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)
            return
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in content:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def _body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    do_GET = do_HEAD = do_POST = do_PUT = _answer

    def log_message(self, *args):
        pass


@contextmanager
def http_server(files=None):
    """`files` maps a path to its bytes, or to an iterable of chunks. Other paths get `hello`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.seen, server.files = [], files or {}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield Server(server.server_address[1], server.seen)
        finally:
            server.shutdown()
