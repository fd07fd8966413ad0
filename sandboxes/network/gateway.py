"""One command's way out of its sandbox: the proxy, and the ports that are relayed.

A runner gives the command `environment(...)`, has sockets listen at `ports` where the command will
find them, and passes those to `serve`. Until something connects, this costs one idle thread.
"""

from __future__ import annotations

import _socket  # `socket` is slow to import, and most commands never connect
import errno
import os
import select
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from casel.sandboxes.base import Command, Result
from casel.sandboxes.folders import Folders
from casel.sandboxes.network import variables
from casel.sandboxes.network.record import Record

if TYPE_CHECKING:
    from socket import socket

    from casel.sandboxes.network.origins import Origin
    from casel.sandboxes.network.package_hosts import PackageHosts
    from casel.sandboxes.network.proxy import Proxy

_FREE_PORTS = range(61000, 65536)  # above those that Linux gives to outgoing connections
_DESCRIPTORS = 1024


class Gateway:
    def __init__(self, command: Command, folders: Folders) -> None:
        self._policy = policy = command.policy
        self._env = {**os.environ, **command.env}
        self._folders = folders
        self._record = Record()
        self._password = ""
        self._proxy_port = 0
        self._relayed: Sequence[int] = ()
        self._local_indexes: dict[int, Origin] = {}
        self._listeners: list[int] = []
        self._starting = threading.Lock()
        self._proxy: Proxy | None = None
        self._stop: tuple[threading.Thread, int] | None = None
        self.is_isolated = not (policy.network or policy.services)
        if self.is_isolated:
            self._relayed = policy.ports
        if self._relayed and command.joins_jobs:
            # A port at which the host has no server may be the one that a job is about to open.
            self._relayed = [port for port in policy.ports if is_served(port)]
        if self.is_isolated and policy.proxy:
            self._local_indexes = self._find_local_indexes(policy.proxy.package_urls)
            taken = {*self._relayed, *self._local_indexes}
            while not self._proxy_port or self._proxy_port in taken:
                self._proxy_port = _FREE_PORTS[int.from_bytes(os.urandom(2)) % len(_FREE_PORTS)]

    @property
    def ports(self) -> list[int]:
        """At which to listen on the sandbox's own loopback."""
        if self.is_isolated and self._proxy_port:
            proxy = [self._proxy_port]
        else:
            proxy = []
        return list(dict.fromkeys([*self._relayed, *self._local_indexes, *proxy]))

    @property
    def relayed_ports(self) -> list[int]:
        """For a sandbox that may not share the host's loopback even when it has its network."""
        return self.ports or ([self._proxy_port] if self._proxy_port else [])

    def listen_on_host(self, *, with_local_indexes: bool = False) -> dict[int, int]:
        """Offer the proxy to a command that shares the host's loopback, if its policy has one.

        Returns, for each port that the command may call, the one at which casel answers. They
        differ for a package index on loopback, to which the runner must then divert connections.
        """
        proxy = self._policy.proxy
        if not proxy or not (self.is_isolated or proxy.only_records):
            return {}
        can_follow = variables.names_only_http_proxies(self._env) and not self._tools_proxy
        if not (self.is_isolated or can_follow):
            return {}  # the command does as it would without casel
        self._proxy_port, listener = _listen_on_host()
        self._password = os.urandom(12).hex()  # other users of the machine can connect too
        answered, listeners = {self._proxy_port: self._proxy_port}, [listener]
        for port, index in list(self._local_indexes.items()) if with_local_indexes else ():
            own, listener = _listen_on_host()
            answered[port] = answered[own] = own
            self._local_indexes[own] = index
            listeners.append(listener)
        self.serve(listeners)
        return answered

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """`env`, with what makes programs use the proxy, or give up soon where there is none."""
        if self._proxy_port and self._policy.proxy:
            direct = not self.is_isolated
            proxy = variables.for_proxy(env, self._proxy_port, self._password, direct)
            if self._policy.proxy.hosts and self.is_isolated:
                proxy |= variables.FOR_NODE
            if self._tools_proxy:
                proxy |= variables.over_settings_files(proxy["http_proxy"])
            return {**env, **proxy}
        if self.is_isolated:
            return {**variables.OFFLINE, **env}
        return dict(env)

    def serve(self, listeners: Sequence[int]) -> None:
        """Take over these listening sockets, until `close`. Call it once."""
        self._listeners = list(listeners)
        stopped, stop = os.pipe()
        thread = threading.Thread(target=self._accept_all, args=(stopped,), daemon=True)
        thread.start()
        self._stop = thread, stop

    def note(self, text: str) -> None:
        self._record.note(text)

    def close(self) -> None:
        if self._stop:
            thread, stop = self._stop
            self._stop = None
            os.write(stop, b".")  # closing is not enough: a forked process may hold a copy
            thread.join()
            for descriptor in (stop, *self._listeners):
                os.close(descriptor)
        if self._proxy:
            self._proxy.close()

    def added_to(self, result: Result) -> Result:
        """With the hosts that the command tried, and a note for those that were blocked."""
        return self._record.added_to(result, self._policy.proxy.hosts if self._policy.proxy else ())

    @cached_property
    def _package_hosts(self) -> PackageHosts:
        from casel.sandboxes.network.package_hosts import PackageHosts

        tools = self._policy.proxy.package_tools if self._policy.proxy else ()
        return PackageHosts(tools, self._env, self._folders)

    @cached_property
    def _tools_proxy(self) -> str:
        return self._package_hosts.proxy()

    def _find_local_indexes(self, named: Sequence[str]) -> dict[int, Origin]:
        """Programs use no proxy for loopback, so a package index there needs a port of its own."""
        origins = self._package_hosts.on_loopback(named)
        return {origin.port: origin for origin in origins if is_served(origin.port)}

    def _accept_all(self, stopped: int) -> None:
        poll = select.poll()
        for descriptor in (stopped, *self._listeners):
            poll.register(descriptor, select.POLLIN)
        with open(stopped, "rb", 0):
            while stopped not in (ready := dict(poll.poll())):
                for listener in ready:
                    self._accept(listener)

    def _accept(self, descriptor: int) -> None:
        import socket

        listener = socket.socket(fileno=descriptor)
        try:
            listener.setblocking(False)
            connection, _ = listener.accept()
            connection.setblocking(True)
            port = listener.getsockname()[1]
            threading.Thread(target=self.answer, args=(connection, port), daemon=True).start()
        except (OSError, RuntimeError):
            time.sleep(0.01)  # out of descriptors or threads, until other connections end
        finally:
            listener.detach()

    def answer(self, connection: socket, port: int) -> None:
        """Serve a connection that was made to one of the ports."""
        if port in self._relayed:
            from casel.sandboxes.network.transfer import relay

            self._record.had_effects = True
            relay(connection, port)
        else:
            self._started_proxy().serve(connection, self._local_indexes.get(port))

    def _started_proxy(self) -> Proxy:
        with self._starting:
            if self._proxy is None:
                from casel.sandboxes.network.proxy import Proxy

                _allow_many_connections()
                assert self._policy.proxy
                env, hosts = {"ALL_PROXY": self._tools_proxy, **self._env}, self._package_hosts.all
                self._proxy = Proxy(self._policy.proxy, env, hosts, self._record, self._password)
            return self._proxy


def _listen_on_host() -> tuple[int, int]:
    """A free port, and the descriptor of the socket."""
    listener = _socket.socket()
    listener.bind(("127.0.0.1", 0))
    listener.listen(_socket.SOMAXCONN)
    return listener.getsockname()[1], listener.detach()


def _allow_many_connections() -> None:
    """macOS starts a process with room for 256 descriptors, and each tunnel takes two."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _DESCRIPTORS:
        with suppress(ValueError):  # the hard limit is lower
            resource.setrlimit(resource.RLIMIT_NOFILE, (_DESCRIPTORS, hard))


def is_served(port: int) -> bool:
    """Whether the host listens there. If not, the command may be about to, and needs the port."""
    for family, address in (_socket.AF_INET, "127.0.0.1"), (_socket.AF_INET6, "::1"):
        with suppress(OSError), closing(_socket.socket(family)) as probe:
            probe.settimeout(1)
            if probe.connect_ex((address, port)) in (0, errno.EAGAIN):
                return True
    return False
