"""A job in a container, as its supervisor sees it."""

import os
import threading
from collections.abc import Sequence
from contextlib import suppress

from casel.sandboxes.base import Listener, Stream
from casel.sandboxes.runners.container.execution import Execution
from casel.sandboxes.runners.container.network import NO_RELAY, ContainerNetwork, Network

KILLED = 137


class ContainerJob:
    def __init__(self, execution: Execution, network: Network | None, output: Listener) -> None:
        self.on_output = output
        self.notes: Sequence[str] = () if network else (NO_RELAY,)
        self.network = ContainerNetwork(network, execution.sockets)
        self.terminate = execution.terminate
        self.pipes: dict[int, Stream] = {}
        self._writers: dict[Stream, int] = {}
        for stream in ("stdout", "stderr"):
            reader, self._writers[stream] = os.pipe()
            self.pipes[reader] = stream
        self._execution = execution
        self._follower = threading.Thread(target=self._follow, daemon=True)
        self._follower.start()

    def poll(self) -> int | None:
        has_ended = not self.has_processes()
        status = self._execution.status
        return KILLED if status is None and has_ended else status

    def has_processes(self) -> bool:
        return self._follower.is_alive()

    def close(self) -> None:
        self._execution.interrupt()
        for reader in self.pipes:
            os.close(reader)
        self._follower.join()
        for writer in self._writers.values():
            os.close(writer)

    def _follow(self) -> None:
        with suppress(BrokenPipeError):
            self._execution.follow(self._write)

    def _write(self, stream: Stream, data: bytes) -> None:
        while data:
            data = data[os.write(self._writers[stream], data) :]
