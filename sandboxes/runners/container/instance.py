"""One container that is up: made anew or taken from the pool, and then put back or removed."""

import os
import select
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from docker.errors import NotFound

from casel.sandboxes import daemon, debug
from casel.sandboxes.errors import CaselError
from casel.sandboxes.files import path_key, remove_tree
from casel.sandboxes.folders import Folders
from casel.sandboxes.runners import job_namespaces
from casel.sandboxes.runners.container import leftovers, pool
from casel.sandboxes.runners.container.engine import Engine
from casel.sandboxes.runners.container.network import RELAY_COMMAND, start_relay
from casel.sandboxes.runners.container.specification import Specification
from casel.sandboxes.runners.process import if_casel_dies

# Its first process belongs to another user, so that no `kill` or `pkill` in a command ends it.
_IDLE_USER = "65533:65533" if os.getuid() == 65534 else "65534:65534"
_IDLE_COMMAND = ["bash", "-pc", "cat > /dev/null; exit"]  # the shell stays, and reaps orphans


class Facts(NamedTuple):
    name: str
    fingerprint: str
    user: str  # as whom commands run
    lacks_relay: bool = False


class Instance:
    def __init__(
        self, folders: Folders, engine: Engine, facts: Facts, stdin: int, lock: int
    ) -> None:
        """`stdin` is the connection to its standard input; `lock` is from `leftovers.claim`."""
        self.engine = engine
        self.facts = facts
        self.notes: list[str] = []
        self.is_reusable = False  # whoever used it says so, once nothing is left running
        self._folders = folders
        self._stdin = socket.socket(fileno=stdin)
        self._lock = lock

    @property
    def descriptors(self) -> list[int]:
        return [self._stdin.fileno(), self._lock]

    def is_up(self) -> bool:
        with suppress(NotFound, ConnectionError):
            # Only a container without Python has said something that nobody has read.
            if select.select([self._stdin], [], [], 0)[0] and not self._stdin.recv(
                1, socket.MSG_PEEK
            ):
                return False
            state = self.engine.api.inspect_container(self.facts.name)["State"]
            return bool(state["Status"] == "running")
        return False

    @contextmanager
    def relay_stream(self) -> Iterator[socket.socket]:
        """A TLS connection cannot be handed to another process, so it is no use for the relay."""
        if not self.engine.address.certificates:
            yield self._stdin
            return
        with self.engine.errors("the container's network did not start"):
            stream = self.engine.execute(self.facts.name, RELAY_COMMAND, _IDLE_USER, {})
            start_relay(stream)
        with stream:
            yield stream
            with suppress(OSError):
                stream.shutdown(socket.SHUT_RDWR)

    def remove(self) -> None:
        """Returns once none of its processes is left."""
        with self.engine.errors("the command was cut off, and may still be running"):
            self.engine.remove(self.facts.name)
        with suppress(FileNotFoundError):
            remove_tree(leftovers.folder_of(self._folders.sandbox, self.facts.name))

    def close(self) -> None:
        self._stdin.close()
        os.close(self._lock)


@contextmanager
def instance_for(
    folders: Folders, engine: Engine, wanted: Specification, purpose: str
) -> Iterator[Instance]:
    """It replaces the idle container of the same `purpose`. Without one, it is used only once."""
    fingerprint = wanted.fingerprint(engine)
    instance = _idle(folders, engine, purpose, fingerprint) if purpose else None
    if not instance:
        if purpose:
            pool.start(folders)
        instance = _start(folders, engine, wanted, fingerprint)
    try:
        yield instance
    except BaseException:
        with suppress(CaselError):
            instance.remove()
        raise
    else:
        idle = pool.Idle(instance.facts, instance.descriptors)
        if not instance.is_reusable:
            instance.remove()
        elif not (purpose and pool.put(folders, purpose, idle)):
            with suppress(CaselError):  # nothing runs in it, so the command's result stands
                instance.remove()
    finally:
        instance.close()


@contextmanager
def keeper(folders: Folders, engine: Engine, image: str) -> Iterator[str]:
    """The container whose process ids and loopback the workspace's jobs and commands share."""

    def start(pipe: int) -> str:
        instance = _start(folders, engine, Specification(image), "")
        stdin, lock = instance.descriptors
        hold = f'{{ cat; exec "$@" {stdin}>&- {lock}>&-; }} <&0 &'
        try:
            subprocess.run(
                ["bash", "-pc", hold, "casel", *_tidy(folders)],
                stdin=pipe,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={"PATH": os.defpath, **daemon.python_variables()},
                pass_fds=instance.descriptors,
                start_new_session=True,
                check=True,
            )
        finally:
            instance.close()
        return instance.facts.name

    place = os.path.join(folders.views, f"keeper-{path_key(engine.address.url)}")
    with job_namespaces.shared(place, start) as name:
        yield name


def _tidy(folders: Folders) -> list[str]:
    """A command line that removes leftovers, once the engine has done what it was doing."""
    later = ["sh", "-c", 'sleep 2; exec "$@"', "sh"]
    return [*later, sys.executable, "-P", "-m", leftovers.__name__, folders.sandbox]


def _idle(folders: Folders, engine: Engine, purpose: str, fingerprint: str) -> Instance | None:
    if not (idle := pool.take(folders, purpose)):
        return None
    instance = Instance(folders, engine, Facts(*idle.facts), *idle.descriptors)
    is_right = False
    try:
        with engine.errors("the container could not be used"):
            is_right = instance.facts.fingerprint == fingerprint and instance.is_up()
    finally:
        if not is_right:
            debug.log("sandbox", "the container %s is out of date", instance.facts.name)
            instance.close()
    return instance if is_right else None


def _start(folders: Folders, engine: Engine, wanted: Specification, fingerprint: str) -> Instance:
    """Without a fingerprint, it is a keeper."""
    leftovers.remove_all(folders.sandbox)
    name = f"casel-{'' if fingerprint else 'keeper-'}{os.urandom(8).hex()}"
    debug.log("sandbox", "start the container %s: %r", name, wanted)
    has_relay = bool(fingerprint) and not engine.address.certificates
    with if_casel_dies(*_tidy(folders)), ExitStack() as on_failure:
        on_failure.callback(leftovers.remove_all, folders.sandbox)
        on_failure.callback(
            os.close, lock := leftovers.claim(folders.sandbox, name, engine.address)
        )
        with engine.errors("the container did not start"):
            config = wanted.host_config(engine, leftovers.folder_of(folders.sandbox, name))
            has_check = (engine.api.inspect_image(wanted.image)["Config"] or {}).get("Healthcheck")
            engine.api.create_container(
                wanted.image,
                name=name,
                entrypoint=RELAY_COMMAND if has_relay else _IDLE_COMMAND,
                working_dir="/",
                user=_IDLE_USER,
                stdin_open=True,  # the SDK adds StdinOnce, which closes it with our connection
                stop_signal="SIGKILL",  # a first process ignores SIGTERM, and an engine would wait
                labels={"casel": folders.root},
                healthcheck={"test": ["NONE"]} if has_check else None,
                host_config=config,
                use_config_proxy=False,
            )
            stdin = on_failure.enter_context(engine.attach(name))
            engine.api.start(name)
            if has_relay:
                start_relay(stdin)
            facts = Facts(name, fingerprint, engine.user())
        on_failure.pop_all()
        instance = Instance(folders, engine, facts, stdin.detach(), lock)
    if lacking := " or ".join(f"`{cap}`" for cap in wanted.caps.lacking(engine)):
        instance.notes.append(f"this engine cannot enforce {lacking} under [sandbox]")
    return instance
