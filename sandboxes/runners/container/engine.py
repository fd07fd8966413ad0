"""Find the engine as the `docker` program does, and open streams to its containers."""

import hashlib
import json
import os
import re
import select
import socket
import ssl
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from docker.errors import APIError, DockerException, NotFound
from docker.utils.socket import STDOUT, frames_iter

import docker
from casel.sandboxes.base import Stream
from casel.sandboxes.errors import CaselError, UsageError
from casel.sandboxes.runners.output import CHUNK

_OLDEST_API = "1.40"  # Docker 19.03 and Podman 2
_SECONDS_TO_ANSWER = 20
_T = TypeVar("_T")


class NotSharedError(CaselError):
    """The engine cannot mount a path, which the message names."""


class Address(NamedTuple):
    url: str
    certificates: str = ""  # the folder with ca.pem, cert.pem and key.pem; with it, TLS is used
    verifies: bool = True


def current_address() -> Address:
    """The SDK's own search takes the default engine if the context is unknown."""
    env = os.environ
    settings = env.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker")
    if url := env.get("DOCKER_HOST"):
        verifies = bool(env.get("DOCKER_TLS_VERIFY"))
        if url.startswith("unix:") or not (verifies or env.get("DOCKER_TLS")):
            return Address(url)
        return Address(url, os.path.abspath(env.get("DOCKER_CERT_PATH") or settings), verifies)
    name = env.get("DOCKER_CONTEXT") or _json(f"{settings}/config.json").get("currentContext")
    if name and name != "default":
        return _context(os.path.abspath(f"{settings}/contexts"), str(name))
    runtime = env.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}"
    sockets = ("/var/run/docker.sock", f"{runtime}/docker.sock", f"{runtime}/podman/podman.sock")
    usable = (path for path in sockets if os.access(path, os.W_OK))
    return Address(f"unix://{next(usable, sockets[0])}")


def _context(folder: str, name: str) -> Address:
    key = hashlib.sha256(os.fsencode(name)).hexdigest()
    try:
        endpoint = _json(f"{folder}/meta/{key}/meta.json")["Endpoints"]["docker"]
        url, verifies = str(endpoint["Host"]), not endpoint.get("SkipTLSVerify")
    except (KeyError, TypeError):
        raise UsageError(f"Docker has no context {name!r}: see `docker context ls`") from None
    certificates = f"{folder}/tls/{key}/docker"
    uses_tls = not url.startswith("unix:") and (os.path.isdir(certificates) or not verifies)
    return Address(url, certificates if uses_tls else "", verifies)


def _json(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            return dict(json.loads(file.read().strip() or "{}"))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise UsageError(f"Docker's settings in {path} cannot be read: {error}") from None


class Engine:
    def __init__(self, address: Address) -> None:
        self.address = address
        if address.url.startswith("ssh:"):
            raise UsageError(
                f"the Docker engine at {address.url} is on another machine, and cannot mount "
                "your folders: choose a local one with DOCKER_HOST or DOCKER_CONTEXT"
            )
        try:
            # The SDK would ask for /version, for which an engine starts several programs.
            with self._client(_OLDEST_API) as first:
                answer = first.get(f"{first.base_url}/_ping", timeout=_SECONDS_TO_ANSWER)
            answer.raise_for_status()
            self.api = self._client(answer.headers.get("Api-Version", _OLDEST_API))
        except (DockerException, OSError) as error:
            raise UsageError(
                f"no Docker engine answers at {address.url} ({_cause(error)}): start it, "
                "set DOCKER_HOST or DOCKER_CONTEXT, or choose another backend"
            ) from None

    def _client(self, version: str) -> docker.APIClient:
        url, folder, verifies = self.address
        tls: docker.TLSConfig | bool = False
        if folder:
            authority, *own = (f"{folder}/{name}.pem" for name in ("ca", "cert", "key"))
            tls = docker.TLSConfig(
                client_cert=(own[0], own[1]) if os.path.exists(own[0]) else None,
                ca_cert=authority if os.path.exists(authority) else None,
                verify=verifies,
            )
        client = docker.APIClient(url, version, tls=tls)
        client.trust_env = False  # proxies and certificate bundles are meant for other servers
        return client

    @contextmanager
    def errors(self, what: str) -> Iterator[None]:
        try:
            yield
        except APIError as error:
            cause = " ".join(str(error.explanation or error).split())
            if re.search("bind source path does not exist|ounts denied|statfs", cause):
                remedy = "the engine must see your workspace and CASEL_HOME at the same paths"
                raise NotSharedError(f"{what}: {cause}; {remedy}") from None
            raise CaselError(f"{what}: {cause}") from None
        except (DockerException, OSError) as error:
            where = f"the Docker engine at {self.address.url}"
            raise CaselError(f"{what}: {where} does not answer ({_cause(error)})") from None

    @cached_property
    def facts(self) -> dict[str, Any]:
        """It is slow to ask for them, and only a new container needs them."""
        return dict(self.api.info())

    def has(self, security_option: str) -> bool:
        options = self.facts.get("SecurityOptions") or ()
        return any(f"name={security_option}" in option.split(",") for option in options)

    @property
    def is_rootless(self) -> bool:
        return self.has("rootless") or bool(self.facts.get("Rootless"))  # as Podman says it

    def can_cap(self, ability: str) -> bool:
        """Podman claims them all, and then drops those that it has no control group for."""
        has_groups = not self.is_rootless or str(self.facts.get("CgroupVersion")) == "2"
        return has_groups and bool(self.facts.get(ability))

    def user(self) -> str:
        """The ids inside a container whose files belong to our user outside."""
        is_desktop = self.facts.get("OperatingSystem") == "Docker Desktop"
        maps_files = (
            is_desktop and sys.platform == "linux" and "microsoft" not in os.uname().release
        )
        return "0:0" if self.is_rootless or maps_files else f"{os.getuid()}:{os.getgid()}"

    def attach(self, container: str) -> socket.socket:
        """The bare connection to a container's input and output. Under TLS it can only be held."""
        wanted = {"stdin": 1, "stdout": 1, "stream": 1}
        return _taken_over(self.api.attach_socket(container, params=wanted))

    def execute(
        self, container: str, argv: list[str], user: str, env: dict[str, str]
    ) -> socket.socket:
        """The SDK may lose what is printed at once, so the process must wait for some input."""
        made = self.api.exec_create(container, argv, stdin=True, user=user, environment=env)
        stream = self.api.exec_start(made["Id"], socket=True)
        return _decrypted(stream) if self.address.certificates else _taken_over(stream)

    def remove(self, container: str) -> None:
        """Returns once it is gone."""
        with suppress(APIError):  # it may have ended; Podman's removal would wait for that
            self.api.kill(container)
        with suppress(NotFound):
            try:
                self.api.remove_container(container, v=True, force=True)
            except APIError as error:
                if "already in progress" not in str(error):
                    raise
                self.api.wait(container, _SECONDS_TO_ANSWER, condition="removed")


def received(stream: socket.socket) -> Iterator[tuple[Stream, bytes]]:
    """What a process in a container prints, until it ends or the engine does."""
    with suppress(OSError, ValueError):
        for kind, data in frames_iter(stream, tty=False):
            yield "stdout" if kind == STDOUT else "stderr", data


def _cause(error: BaseException) -> str:
    while (inner := error.__cause__ or error.__context__) is not None:
        error = inner
    return getattr(error, "strerror", None) or str(error)


def _taken_over(stream: Any) -> socket.socket:
    connection = socket.socket(fileno=os.dup(stream.fileno()))
    stream._response.close()
    connection.setblocking(True)
    return connection


def _decrypted(secure: Any) -> socket.socket:
    """A TLS socket can be neither half closed nor used by two threads, so a plain one stands in."""
    ours, theirs = socket.socketpair()
    lock = threading.Lock()
    secure.setblocking(False)

    def when_ready(operation: Callable[..., _T], argument: object) -> _T:
        while True:
            try:
                with lock:
                    return operation(argument)
            except ssl.SSLWantReadError:
                select.select([secure], [], [], 1)
            except ssl.SSLWantWriteError:
                select.select([], [secure], [], 1)

    def upload() -> None:
        with suppress(OSError, ValueError):
            while data := theirs.recv(CHUNK):
                while data:
                    data = data[when_ready(secure.send, data) :]
            socket.socket.shutdown(secure, socket.SHUT_WR)

    def download() -> None:
        with suppress(OSError):
            while data := when_ready(secure.recv, CHUNK):
                theirs.sendall(data)
        with theirs, lock, suppress(OSError):
            secure._response.close()
            theirs.shutdown(socket.SHUT_RDWR)

    for work in (upload, download):
        threading.Thread(target=work, daemon=True).start()
    return ours
