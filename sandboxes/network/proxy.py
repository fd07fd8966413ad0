"""An HTTP proxy for one command. It never opens TLS, and adds no credentials but the upstream's."""

import hmac
import re
import socket
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from http import HTTPStatus
from urllib.parse import urlsplit

import h11

from casel.sandboxes import debug
from casel.sandboxes.hosts import ProxyPolicy
from casel.sandboxes.network import transfer
from casel.sandboxes.network.access import Grant, Zone, grants, zone_of
from casel.sandboxes.network.messages import Peer, has_body, header, passed_on
from casel.sandboxes.network.origins import Origin, plain_host
from casel.sandboxes.network.record import Record
from casel.sandboxes.network.upstream import (
    UnusableProxyError,
    Upstream,
    basic_login,
    upstream_for,
)

_CONNECT_SECONDS = 30
_NEXT_ADDRESS_SECONDS = 3  # so that a network with broken IPv6 is only slow
_HOST = re.compile(r"[a-z0-9_.-]{1,253}|[0-9a-f:.]{2,45}")


class _RefusalError(Exception):
    def __init__(self, status: HTTPStatus, why: str) -> None:
        super().__init__(why)
        self.status = status


class Proxy:
    def __init__(
        self,
        policy: ProxyPolicy,
        env: Mapping[str, str],
        configured: Callable[[], Sequence[Origin]],
        record: Record,
        password: str = "",
    ) -> None:
        """`configured` gives the user's package hosts. A client must send `password`, if set."""
        self._policy = policy
        self._env = env
        self._find_configured = configured
        self._configured: Sequence[Origin] | None = None
        self._asking = threading.Lock()
        self._record = record
        self._login = basic_login("casel", password) if password else b""
        self._open: set[socket.socket] = set()

    def serve(self, connection: socket.socket, origin: Origin | None = None) -> None:
        """Answer one client. With `origin`, the client takes us for that server."""
        client = Peer(connection, h11.SERVER)
        with self._tracked(connection), suppress(OSError, h11.ProtocolError):
            try:
                if origin and origin.tls:
                    self._tunnel(client, origin, b"")
                else:
                    self._answer(client, origin)
            except _RefusalError as refusal:
                _refuse(client, refusal)

    def close(self) -> None:
        """End the connections that are still open."""
        for connection in list(self._open):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _answer(self, client: Peer, origin: Origin | None) -> None:
        try:
            request = client.receive()
        except h11.RemoteProtocolError as error:
            raise _RefusalError(HTTPStatus.BAD_REQUEST, f"this is not HTTP: {error}") from None
        if not isinstance(request, h11.Request):
            return
        if origin:
            self._forward(client, request, origin, request.target)
            return
        if self._login and not hmac.compare_digest(
            header(request, b"proxy-authorization"), self._login
        ):
            raise _RefusalError(HTTPStatus.PROXY_AUTHENTICATION_REQUIRED, "this proxy is private")
        origin, path = _destination(request)
        if request.method != b"CONNECT":
            self._forward(client, request, origin, path)
        elif next(self._grants(origin)).tls:
            self._tunnel(client, origin, b"HTTP/1.1 200 Connection established\r\n\r\n")
        else:
            client.send_head(200, b"Connection established", [])
            inner = Peer(client.socket, h11.SERVER)
            inner.resume(client.unread)
            self._answer(inner, origin._replace(tls=False))

    def _tunnel(self, client: Peer, origin: Origin, greeting: bytes) -> None:
        with self._connected(origin, only_downloads=None) as (server, upstream):
            if upstream:
                with _as_bad_gateway(origin):
                    _open_tunnel(server, origin, upstream)
            self._record.reached(origin.host)
            client.socket.sendall(greeting + server.unread)
            server.socket.sendall(client.unread)
            transfer.join(client.socket, server.socket)

    def _forward(self, client: Peer, request: h11.Request, origin: Origin, path: bytes) -> None:
        if not path.startswith(b"/"):
            raise _RefusalError(HTTPStatus.BAD_REQUEST, "the request's target must be a path")
        is_download = request.method in (b"GET", b"HEAD") and not has_body(request)
        with self._connected(origin, is_download) as (server, upstream):
            authority = _authority(origin).removesuffix(b":80")
            headers = [(b"Host", authority), *passed_on(request)]
            if upstream:
                path, headers = b"http://" + authority + path, headers + upstream.headers
            self._record.reached(origin.host)
            with _as_bad_gateway(origin):
                server.send(h11.Request(method=request.method, target=path, headers=headers))
                with suppress(ConnectionError):  # a server may answer before it has read all
                    _send_body(client, server)
                response = server.response()
            client.send_head(response.status_code, response.reason, passed_on(response))
            if request.method != b"HEAD" and response.status_code not in (204, 304):
                _return_body(server, client, response)

    @contextmanager
    def _connected(
        self, origin: Origin, only_downloads: bool | None
    ) -> Iterator[tuple[Peer, Upstream | None]]:
        """To the origin or the user's proxy. `only_downloads` is None where TLS hides that."""
        allowed = self._grants(origin)
        if only_downloads is False:
            allowed = (grant for grant in allowed if not grant.downloads_only)
        if not (grant := next(allowed, None)):
            raise self._blocked(origin, "plain HTTP to a package host is for GET and HEAD only")
        with _as_bad_gateway(origin):
            try:
                upstream = upstream_for(origin, self._env)
            except UnusableProxyError as error:
                self._record.note(f"{origin.host} was not reached: {error}")
                raise _RefusalError(HTTPStatus.BAD_GATEWAY, str(error)) from None
            if upstream:  # which resolves the name itself
                self._check_zones(origin, _zones_as_written(origin.host), grant, allowed)
                addresses = _resolve(upstream.host, upstream.port)
            else:
                addresses = _resolve(origin.host, origin.port)
                zones = {zone_of(address) for address, _ in addresses}
                self._check_zones(origin, zones, grant, allowed)
            connection = _connect(addresses)
        if not (only_downloads or grant.downloads_only or self._policy.only_records):
            self._record.had_effects = True
        debug.log("network", "reached %s:%d", origin.host, origin.port)
        with self._tracked(connection):
            yield Peer(connection, h11.CLIENT), upstream

    def _check_zones(
        self, origin: Origin, zones: set[Zone], first: Grant, others: Iterator[Grant]
    ) -> None:
        closed = zones.difference(first.zones)
        # A second reason counts only if it allows as much: `*` and a package URL do not add up.
        rest = (other for other in others if other.downloads_only <= first.downloads_only)
        if closed and not any(zones.issubset(other.zones) for other in rest):
            raise self._blocked(origin, f"its address is {min(closed)}")

    def _grants(self, origin: Origin) -> Iterator[Grant]:
        """At least one, or else a refusal."""
        found = False
        for grant in grants(self._policy, self._configured_hosts, origin.host, origin.port):
            found = True
            yield grant
        if not found:
            raise self._blocked(origin, "neither a package host nor listed")

    def _configured_hosts(self) -> Sequence[Origin]:
        with self._asking:
            if self._configured is None:
                self._configured = self._find_configured()
            return self._configured

    def _blocked(self, origin: Origin, why: str) -> _RefusalError:
        debug.log("network", "blocked %s:%d: %s", origin.host, origin.port, why)
        self._record.blocked(origin.host, why)
        text = f"the sandbox blocked {origin.host} ({why}); see `network` under [sandbox]"
        return _RefusalError(HTTPStatus.FORBIDDEN, text)

    @contextmanager
    def _tracked(self, connection: socket.socket) -> Iterator[None]:
        self._open.add(connection)
        try:
            with connection:
                with suppress(OSError):
                    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                yield
        finally:
            self._open.discard(connection)


def _destination(request: h11.Request) -> tuple[Origin, bytes]:
    is_tunnel = request.method == b"CONNECT"
    try:
        target = request.target.decode("ascii")
        url = urlsplit(f"http://{target}" if is_tunnel else target)
        origin = Origin(
            plain_host(url.hostname or ""), url.port or (443 if is_tunnel else 80), is_tunnel
        )
    except ValueError:
        raise _RefusalError(HTTPStatus.BAD_REQUEST, "the request's target is not a URL") from None
    if url.scheme != "http" or not _HOST.fullmatch(origin.host):
        raise _RefusalError(HTTPStatus.BAD_REQUEST, "ask for an http:// URL, or use CONNECT")
    path = target[len("http://") + len(url.netloc) :]
    return origin, (path if path.startswith("/") else f"/{path}").encode()


def _authority(origin: Origin) -> bytes:
    host = f"[{origin.host}]" if ":" in origin.host else origin.host
    return f"{host}:{origin.port}".encode()


def _zones_as_written(host: str) -> set[Zone]:
    if f".{host}".endswith(".localhost"):
        return {"loopback"}
    with suppress(OSError):  # an IPv4 address has other spellings, such as 127.1
        host = socket.inet_ntoa(socket.inet_aton(host))
    try:
        return {zone_of(host)}
    except ValueError:
        return set()


def _resolve(host: str, port: int) -> list[tuple[str, int]]:
    return [
        (str(row[4][0]), port) for row in socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    ]


def _connect(addresses: list[tuple[str, int]]) -> socket.socket:
    """To the very addresses that were judged: a second look-up could give others."""
    for address in addresses[:-1]:
        with suppress(OSError):
            connection = socket.create_connection(address, _NEXT_ADDRESS_SECONDS)
            break
    else:
        connection = socket.create_connection(addresses[-1], _CONNECT_SECONDS)
    connection.settimeout(None)
    return connection


def _open_tunnel(server: Peer, origin: Origin, upstream: Upstream) -> None:
    headers = [(b"Host", _authority(origin)), *upstream.headers]
    server.send(h11.Request(method="CONNECT", target=_authority(origin), headers=headers))
    server.send(h11.EndOfMessage())
    if not 200 <= (status := server.response().status_code) < 300:
        raise ConnectionError(f"your own proxy answered {status}")


def _send_body(client: Peer, server: Peer) -> None:
    if client.waits_to_send_body:
        client.send_head(100, b"Continue", [])
    while isinstance(event := client.receive(), h11.Data):
        server.send(h11.Data(event.data))
    server.send(h11.EndOfMessage())


def _return_body(server: Peer, client: Peer, response: h11.Response) -> None:
    length, arrived = header(response, b"content-length"), server.unread
    if length and not header(response, b"transfer-encoding"):
        client.socket.sendall(arrived[: int(length)])
        transfer.copy(server.socket, client.socket, int(length) - len(arrived))
    else:
        client.socket.sendall(arrived)
        transfer.copy(server.socket, client.socket)


@contextmanager
def _as_bad_gateway(origin: Origin) -> Iterator[None]:
    try:
        yield
    except (OSError, UnicodeError, h11.ProtocolError) as error:
        raise _RefusalError(
            HTTPStatus.BAD_GATEWAY, f"cannot reach {origin.host}: {error}"
        ) from None


def _refuse(client: Peer, refusal: _RefusalError) -> None:
    body = f"casel: {refusal}\n".encode()
    headers = [
        (b"Content-Type", b"text/plain; charset=utf-8"),
        (b"Content-Length", b"%d" % len(body)),
        (b"Connection", b"close"),
    ]
    if refusal.status == HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        headers.append((b"Proxy-Authenticate", b'Basic realm="casel"'))
    client.send_head(refusal.status, refusal.status.phrase.encode(), headers)
    client.socket.sendall(body)
    # Closing with an upload unread would reset the connection, and the client would miss this.
    client.socket.shutdown(socket.SHUT_WR)
    while client.socket.recv(transfer.CHUNK):
        pass
