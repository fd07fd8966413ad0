"""What travels over a container's standard streams: reports, and relayed connections."""

import random
import socket
from concurrent.futures import ThreadPoolExecutor

from casel.sandboxes.runners.container.execution import Reports
from casel.sandboxes.runners.container.relay import Relay, in_background


def test_reports_are_found_wherever_the_stream_is_cut():
    cuts = random.Random(1)
    stream = b"a\0\0ma\0\0markexited 3\0b\0mar\0markfinished x\ny\0"
    for _ in range(200):
        reports, output, rest = Reports("mark"), b"", stream
        while rest:
            size = cuts.randint(1, 12)
            output += b"".join(reports.without_reports(rest[:size]))
            rest = rest[size:]
        assert output == b"a\0\0ma\0b\0mar"
        assert reports.found == {"exited": b"3", "finished": b"x\ny"}


def test_a_stalled_connection_holds_up_no_other_and_each_half_closes_alone():
    def answer(server):
        with server, server.makefile("rb") as request:
            server.sendall(request.read()[::-1])

    def connect(_, port):
        if port == 0:
            raise ConnectionRefusedError
        ours, theirs = socket.socketpair()
        in_background(answer, theirs)
        return ours

    def opened(port, data):
        ours, theirs = socket.socketpair()
        ours.settimeout(30)
        ours.sendall(data[:1])
        relays[0].forward(theirs, "", port)
        if port:
            ours.sendall(data[1:])
            ours.shutdown(socket.SHUT_WR)
        return ours.makefile("rb")

    ends = socket.socketpair()
    relays = [Relay(end.makefile("rb").read, end.sendall, connect) for end in ends]
    readers = [in_background(list, relay.messages()) for relay in relays]
    large = random.Random(1).randbytes(3_000_000)
    stalled = opened(1, large)
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda size: opened(1, large[:size]).read(), range(1, 900_000, 99_999))
        assert list(answers) == [large[:size][::-1] for size in range(1, 900_000, 99_999)]
    assert opened(0, b"").read() == b""
    assert stalled.read() == large[::-1]
    for end, reader in zip(ends, readers, strict=True):
        end.shutdown(socket.SHUT_RDWR)
        reader.join()
