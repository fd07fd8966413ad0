"""The proxy, through a gateway on the host's loopback. Each server is the test's own."""

import base64
import hashlib
import http.client
import random
import socket
import threading
import tracemalloc
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import pytest

from casel.harness.catalogue.load import package_tools
from casel.sandboxes.base import Command, Result, SandboxPolicy
from casel.sandboxes.folders import Folders
from casel.sandboxes.hosts import Hosts, PackageTool, ProxyPolicy
from casel.sandboxes.network.access import zone_of
from casel.sandboxes.network.gateway import Gateway
from servers import http_server

INDEX = PackageTool("acme", hosts=["index.example", "localhost"], variables=["ACME_INDEX"])


class Client:
    def __init__(self, gateway):
        self._gateway = gateway
        url = urlsplit(gateway.environment({})["http_proxy"])
        self.address = (url.hostname, url.port)
        login = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
        self.login = {"Proxy-Authorization": f"Basic {login}"}

    def open(self, url, method="GET", body=None, tunnel=False, headers=None):
        connection = http.client.HTTPConnection(*self.address, timeout=30)
        headers = {"Connection": "close", **(headers or {})}
        if tunnel:
            connection.set_tunnel(urlsplit(url).hostname, urlsplit(url).port, self.login)
            connection.request(method, urlsplit(url).path, body, headers)
        else:
            connection.request(method, url, body, self.login | headers)
        return connection.getresponse()

    def status(self, url, *args, **options):
        try:
            with self.open(url, *args, **options) as response:
                response.read()
                return response.status
        except OSError as error:
            return int(str(error).removeprefix("Tunnel connection failed: ")[:3])

    @property
    def result(self):
        return self._gateway.added_to(Result(0, "", "", False, True))


@pytest.fixture
def proxy(tmp_path):
    with ExitStack() as stack:

        def start(*hosts, tools=(INDEX,), **fields):
            policy = SandboxPolicy(proxy=ProxyPolicy(hosts, tools, **fields))
            folders = Folders(str(tmp_path / "work"), str(tmp_path / "state"), str(tmp_path))
            gateway = stack.enter_context(
                closing(Gateway(Command((), "/", policy=policy), folders))
            )
            gateway.listen_on_host()
            return Client(gateway)

        yield start


@pytest.mark.parametrize("tunnel", [False, True])
@pytest.mark.parametrize(
    ("pattern", "host", "status"),
    [
        ("a.example", "a.example:81", 200),
        ("A.example", "a.EXAMPLE.:81", 200),
        ("a.example", "b.a.example:81", 403),
        ("*.a.example", "c.b.a.example:81", 200),
        ("*.a.example", "a.example:81", 403),
        ("*.a.example", "banana.example:81", 403),
        ("a.example:81", "a.example:81", 200),
        ("a.example:81", "a.example:82", 403),
        ("*", "a.example:81", 200),
    ],
)
def test_which_hosts_a_listed_pattern_opens(proxy, upstream, pattern, host, status, tunnel):
    assert proxy(pattern).status(f"http://{host}/", tunnel=tunnel) == status
    assert bool(upstream.seen) == (status == 200)


def test_blocked_hosts_are_named_with_the_whole_setting_that_opens_them(proxy, upstream):
    client = proxy("a.example")
    for host in "cabc":
        client.status(f"http://{host}.example/")
    assert client.result.hosts == Hosts(("a.example",), ("b.example", "c.example"))
    (note,) = client.result.notes
    assert '`network = ["a.example", "b.example", "c.example"]` under [sandbox]' in note


@pytest.mark.parametrize("tunnel", [False, True])
def test_a_package_host_takes_only_get_and_head_over_plain_http(proxy, upstream, tunnel):
    client, url = proxy(), "http://index.example:80/a"
    requests = [("GET",), ("HEAD",), ("POST",), ("PUT", b"x" * 3_000_000), ("GET", b"x")]
    assert [client.status(url, *one, tunnel=tunnel) for one in requests] == [200, 200, *[403] * 3]
    assert [seen.method for seen in upstream.seen] == ["GET", "HEAD"]
    assert client.status("http://index.example:22/", tunnel=tunnel) == 403
    assert not client.result.reached_out


def test_a_second_request_on_one_connection_is_not_passed_on(proxy, upstream):
    client = proxy()
    rest = f"HTTP/1.1\r\nHost: a\r\nProxy-Authorization: {client.login['Proxy-Authorization']}\r\n"
    with socket.create_connection(client.address) as connection:
        both = (f"{method} http://index.example/ {rest}\r\n" for method in ("GET", "POST"))
        connection.sendall("".join(both).encode())
        assert connection.makefile("rb").read().count(b"200 OK") == 1
    assert [(seen.method, seen.headers["Host"]) for seen in upstream.seen] == [
        ("GET", "index.example")
    ]


def test_only_what_may_have_changed_a_listed_host_counts_as_an_effect(proxy, server):
    def has_effects(*args, **options):
        client = proxy("127.0.0.1")
        assert client.status(f"{server.url}/", *args, **options) == 200
        return client.result.reached_out

    assert not has_effects("GET")
    assert has_effects("POST", b"a") and has_effects("GET", tunnel=True)


def test_a_request_body_arrives_whole_in_either_framing(proxy, server):
    client, body = proxy("127.0.0.1"), random.Random(1).randbytes(700_000)
    assert client.status(server.url, "PUT", body, headers={"Expect": "100-continue"}) == 200
    assert client.status(server.url + "?a=1", "POST", iter([body[:9], body[9:]])) == 200
    assert [(seen.target, seen.body) for seen in server.seen] == [("/", body), ("/?a=1", body)]
    assert not any("Proxy-Authorization" in seen.headers for seen in server.seen)


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "127.1"])
def test_loopback_is_reached_only_where_the_user_names_it(proxy, server, monkeypatch, host):
    url = f"http://{host}:{server.port}/"
    closed = proxy("*")
    assert closed.status(url) == closed.status(url, tunnel=True) == 403
    assert "its address is loopback" in closed.result.notes[0] and not server.seen
    assert proxy(host).status(url) == 200
    monkeypatch.setenv("ACME_INDEX", url)
    assert proxy().status(url) == 200
    assert proxy("*").status(url, "POST") == 403


def test_a_default_package_host_must_have_a_public_address(proxy):
    client = proxy()
    assert client.status("http://localhost/") == 403
    assert "its address is loopback" in client.result.notes[0]


@pytest.mark.parametrize(
    ("zone", "addresses"),
    [
        ("loopback", "127.9.9.9 ::1 0.0.0.0 ::ffff:127.0.0.1"),
        ("link-local", "169.254.7.7 fe80::1%eth0"),
        ("private", "10.1.2.3 172.31.0.1 192.168.1.1 100.64.0.1 fd00::1 ::ffff:10.0.0.1"),
        ("public", "192.0.2.1 172.32.0.1 2001:db8::1"),
    ],
)
def test_the_zone_of_an_address(zone, addresses):
    assert set(map(zone_of, addresses.split())) == {zone}


def test_the_users_proxy_gets_its_login_and_no_proxy_skips_it(proxy, upstream, server, monkeypatch):
    client = proxy("a.example")
    client.status("http://a.example/x?y")
    client.status("http://a.example:443/", tunnel=True)
    plain, connect, inside = upstream.seen
    assert (plain.target, connect.target) == ("http://a.example/x?y", "a.example:443")
    login = "Basic " + base64.b64encode(b"me:s@cret").decode()
    assert plain.headers["Proxy-Authorization"] == connect.headers["Proxy-Authorization"] == login
    assert "Proxy-Authorization" not in inside.headers
    url = f"http://127.1:{server.port}/"
    assert proxy("127.1").status(url) == 200 and not server.seen
    monkeypatch.setenv("NO_PROXY", "other.example, 127.1")
    assert proxy("127.1").status(url) == 200 and len(server.seen) == 1


@pytest.mark.slow
def test_a_proxy_in_a_package_tools_settings_is_followed(proxy, server, home):
    (home / ".npmrc").write_text(f"https-proxy={server.url}\nregistry=http://index.example/\n")
    client = proxy(tools=package_tools())
    assert client.status("http://index.example/a") == 200
    assert server.seen[0].target == "http://index.example/a"
    assert client.status(server.url, tunnel=True) == 403


def test_a_proxy_that_cannot_be_followed_is_named_without_its_password(proxy, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://me:made-up@127.0.0.1:1")
    client = proxy("a.example")
    assert client.status("http://a.example/") == 502
    assert "ALL_PROXY" in client.result.notes[0] and "made-up" not in client.result.notes[0]


def test_a_server_that_is_down_is_neither_reached_nor_blocked(proxy):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        client = proxy("127.0.0.1")
        assert client.status(f"http://127.0.0.1:{unused.getsockname()[1]}/") == 502
    assert client.result.hosts == Hosts()


def test_another_user_of_the_machine_cannot_use_it(proxy, server):
    client = proxy("127.0.0.1")
    client.login = {}
    assert client.status(server.url) == client.status(server.url, tunnel=True) == 407
    assert not server.seen


@pytest.mark.parametrize(
    "line",
    [
        "\x16\x03\x01",
        "GET / HTTP/1.1",
        "GET ftp://a/ HTTP/1.1",
        "CONNECT a:99999 HTTP/1.1",
        'GET http://a"b/ HTTP/1.1',
        "GET http://[/ HTTP/1.1",
    ],
)
def test_a_bad_request_gets_an_error(proxy, upstream, line):
    client = proxy("*")
    login = client.login["Proxy-Authorization"]
    with socket.create_connection(client.address) as connection:
        connection.sendall(f"{line}\r\nHost: a\r\nProxy-Authorization: {login}\r\n\r\n".encode())
        assert connection.makefile("rb").read().startswith(b"HTTP/1.1 400 ")
    assert client.result.hosts == Hosts()


@pytest.mark.parametrize("tunnel", [False, True])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_large_download_arrives_whole_in_constant_memory(proxy, tunnel, chunked):
    piece = random.Random(2).randbytes(100_003)
    whole = piece * 300
    with http_server({"/big": [piece] * 300 if chunked else whole}) as server:
        client = proxy("127.0.0.1")
        client.status(server.url)  # the imports are not part of it
        tracemalloc.start()
        with client.open(f"{server.url}/big", tunnel=tunnel) as response:
            digest = hashlib.file_digest(response, "sha1").digest()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert digest == hashlib.sha1(whole).digest()
    assert peak < len(whole) / 10


def test_a_slow_download_is_passed_on_as_it_comes(proxy):
    was_read = threading.Event()

    def chunks():
        yield b"first"
        yield b"second" if was_read.wait(20) else b"late"

    with http_server({"/slow": chunks()}) as server:
        response = proxy("127.0.0.1").open(f"{server.url}/slow")
        assert response.read(5) == b"first"
        was_read.set()
        assert response.read() == b"second"
