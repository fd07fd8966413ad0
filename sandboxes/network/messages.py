"""HTTP messages on a socket. h11 parses and frames them."""

import socket
from collections.abc import Iterable

import h11

from casel.sandboxes.network.transfer import CHUNK

Headers = list[tuple[bytes, bytes]]

_FOR_ONE_HOP = (
    *(b"connection", b"keep-alive", b"upgrade", b"te", b"expect", b"host"),
    *(b"proxy-connection", b"proxy-authorization", b"proxy-authenticate"),
)


class Peer:
    """One side of a connection; `role` is ours in it."""

    def __init__(self, connection: socket.socket, role: type[h11.CLIENT | h11.SERVER]) -> None:
        self.socket = connection
        self._state = h11.Connection(role)

    def receive(self) -> object:
        while (event := self._state.next_event()) is h11.NEED_DATA:
            self._state.receive_data(self.socket.recv(CHUNK))
        return event

    def send(self, event: h11.Event) -> None:
        self.socket.sendall(self._state.send(event) or b"")

    def response(self) -> h11.Response:
        while not isinstance(event := self.receive(), h11.Response):
            if not isinstance(event, h11.InformationalResponse):
                raise ConnectionError("the server closed the connection")
        return event

    def resume(self, data: bytes) -> None:
        """Start with bytes that another parser has read ahead."""
        if data:
            self._state.receive_data(data)

    @property
    def unread(self) -> bytes:
        """What has arrived after the latest event."""
        return self._state.trailing_data[0]

    @property
    def waits_to_send_body(self) -> bool:
        return self._state.they_are_waiting_for_100_continue

    def send_head(self, status: int, reason: bytes, headers: Iterable[tuple[bytes, bytes]]) -> None:
        """Not through h11, which would frame the body anew: the body is passed on as it comes."""
        lines = [b"HTTP/1.1 %d %s" % (status, reason), *(b"%s: %s" % pair for pair in headers)]
        self.socket.sendall(b"\r\n".join(lines) + b"\r\n\r\n")


def passed_on(message: h11.Request | h11.Response) -> Headers:
    """Its headers for the next hop. Each connection has one exchange, so each request is judged."""
    kept = [pair for pair in message.headers.raw_items() if pair[0].lower() not in _FOR_ONE_HOP]
    if header(message, b"transfer-encoding"):
        kept = [pair for pair in kept if pair[0].lower() != b"content-length"]
    return [*kept, (b"Connection", b"close")]


def header(message: h11.Request | h11.Response, name: bytes) -> bytes:
    return next((value for key, value in message.headers if key == name), b"")


def has_body(request: h11.Request) -> bool:
    return bool(
        header(request, b"transfer-encoding") or int(header(request, b"content-length") or 0)
    )
