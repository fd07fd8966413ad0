"""casel's end of a container's relay: the proxy, `ports`, and the ports of a job."""

import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from casel.sandboxes.base import Address
from casel.sandboxes.network.gateway import Gateway
from casel.sandboxes.network.published import address_from
from casel.sandboxes.runners.container import relay
from casel.sandboxes.runners.container.engine import received

NO_RELAY = "`ports`, hosts in `network` and a job's published ports need python3 in the image"
_SECONDS_TO_ANSWER = 60
_NO_PYTHON = "".join(f"\\{byte:03o}" for byte in relay.encoded(ready=False))
# Python is tried under another name first, for `pgrep -f python`; not every build starts so.
_START = f"""
relay() {{ (exec "$@" pyth""on3 -ISc 'import sys; assert sys.version_info >= (3, 7)
exec(eval(sys.stdin.buffer.readline()))'); }}
relay -a casel-relay || (($? > 128)) || relay || (($? > 128)) ||
  {{ printf '{_NO_PYTHON}'; cat > /dev/null; }}
"""
RELAY_COMMAND = ["bash", "-pc", _START]


def start_relay(stream: socket.socket) -> None:
    """Call it once for each process of `RELAY_COMMAND`."""
    stream.sendall(f"{Path(relay.__file__).read_text()!a}\n".encode())


class Network:
    """One command's use of the relay."""

    def __init__(self, stream: socket.socket, gateway: Gateway, *, is_job: bool) -> None:
        self.works = False  # it does not if the image has no Python
        self.is_the_hosts = False
        self.listening: dict[str, str] = {}  # a job's and its neighbours' addresses, by inode
        self._gateway = gateway
        self._chunks = (data for kind, data in received(stream) if kind == "stdout")
        self._unread = bytearray()
        self._relay = relay.Relay(self._read, stream.sendall, self._connect)
        self._has_answered = threading.Event()
        self._is_in_order = False
        self._reader = relay.in_background(self._serve)
        self._relay.say(ports=gateway.relayed_ports, reports_ports=is_job)
        self._has_answered.wait(_SECONDS_TO_ANSWER)

    def connect(self, address: Address) -> socket.socket:
        ours, theirs = socket.socketpair()
        self._relay.forward(theirs, *address)
        return ours

    def finish(self) -> bool:
        """Whether the stream can serve another command."""
        self._relay.say(finish=True)
        self._reader.join(5)
        self._relay.drain(sending=False)
        self._relay.close(closed=True)
        return self._is_in_order

    def _serve(self) -> None:
        with suppress(ValueError):
            for message in self._relay.messages():
                self.listening = message.get("listening", self.listening)
                if "ready" in message:
                    self.works = message["ready"]
                    self.is_the_hosts = message.get("network") == relay.network_name()
                    self._has_answered.set()
                if "finished" in message or not self.works:
                    self._is_in_order = True
                    return
        self._relay.close()
        self._has_answered.set()

    def _read(self, size: int) -> bytes:
        while len(self._unread) < size and (chunk := next(self._chunks, b"")):
            self._unread += chunk
        data = bytes(self._unread[:size])
        del self._unread[:size]
        return data

    def _connect(self, _: str, port: int) -> socket.socket:
        if port not in self._gateway.relayed_ports:
            raise ConnectionRefusedError
        ours, theirs = socket.socketpair()
        relay.in_background(self._gateway.answer, theirs, port)
        return ours


class ContainerNetwork:
    """That of a job. The relay sees what listens, but only the job's user sees whose it is."""

    def __init__(self, network: Network | None, own_sockets: Callable[[], Iterator[str]]) -> None:
        self._network = network
        self._own_sockets = own_sockets
        self._seen: dict[str, str] = {}
        self._own: set[str] = set()

    def listening(self) -> dict[int, Address]:
        now = self._network.listening if self._network else {}
        if now.keys() - self._seen.keys():
            self._own = set(self._own_sockets())
        self._seen = now
        addresses = (address_from(now[inode]) for inode in now.keys() & self._own)
        return {address.port: address for address in addresses}

    def is_the_hosts(self) -> bool:
        return bool(self._network and self._network.is_the_hosts)

    def connect(self, address: Address) -> socket.socket:
        assert self._network
        return self._network.connect(address)
