"""What the proxy costs: a large download against a direct one, and a command that never uses it.

The server is on loopback, where nothing but the processor limits a download. That is the proxy's
worst case. Needs curl and openssl.
"""

import multiprocessing
import os
import resource
import shutil
import ssl
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from timing import medians, process

from casel.harness.workspace import Workspace

MEGABYTES = 500
ROUNDS = 7
CASEL = str(Path(sys.executable).with_name("casel"))
# As an installer does: hash what arrives. Each client prints its own time.
HASHING = """
import hashlib, ssl, sys, time, urllib.request
context = ssl.create_default_context(cafile="cert.pem")
start = time.perf_counter()
hashlib.file_digest(urllib.request.urlopen(sys.argv[1], context=context), "sha256")
print(time.perf_counter() - start)
"""
CURL = 'curl -fsS --cacert cert.pem -o /dev/null -w "%{time_total}" "$1"'


class Files(SimpleHTTPRequestHandler):
    def copyfile(self, source: Any, target: Any) -> None:
        if isinstance(self.connection, ssl.SSLSocket):
            shutil.copyfileobj(source, target, 1 << 20)
        else:
            self.connection.sendfile(source)

    def log_message(self, *_: Any) -> None:
        pass


def serve(folder: Path, tls: ssl.SSLContext | None) -> str:
    """In a process of its own, which ends with this one."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=str(folder)))
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
    return f"{'https' if tls else 'http'}://localhost:{server.server_address[1]}/big"


def project(folder: Path, settings: str) -> Path:
    folder.mkdir()
    (folder / "casel.toml").write_text(settings)
    subprocess.run(["git", "init", "-q", folder], check=True)
    return folder


def downloads(top: Path) -> None:
    root = project(top / "client", "")
    (root / "hashing.py").write_text(HASHING)
    (root / "discarding.sh").write_text(CURL)
    with open(top / "big", "wb") as file:
        file.writelines([os.urandom(10**6)] * MEGABYTES)
    certify = "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem -out cert.pem"
    process(root, "openssl", *certify.split())()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(root / "cert.pem", root / "key.pem")
    urls = {"HTTPS": serve(top, tls), "HTTP": serve(top, None)}
    os.environ["PIP_EXTRA_INDEX_URL"] = " ".join(urls.values())
    workspace = Workspace.open(root)
    clients = {"hashed": f"{sys.executable} hashing.py", "thrown away": "sh discarding.sh"}
    print(f"| {MEGABYTES} MB | Direct | Through the proxy | Ratio |\n|---|---|---|---|")
    for scheme, url in urls.items():
        for use, client in clients.items():
            direct, proxied = [], []
            for _ in range(ROUNDS):
                direct.append(
                    float(subprocess.check_output(f"{client} {url}", shell=True, cwd=root))
                )
                outcome = workspace.execute(f"{client} {url}")
                if outcome.exit_code or outcome.hosts.reached != ("localhost",):
                    raise SystemExit(f"the download did not pass the proxy: {outcome.stderr}")
                proxied.append(float(outcome.stdout))
            ratio = statistics.median(b / a for a, b in zip(direct, proxied, strict=True))
            speeds = (f"{MEGABYTES / statistics.median(t):,.0f} MB/s" for t in (direct, proxied))
            print(f"| {scheme}, {use} | {' | '.join(speeds)} | {ratio:.2f} |", flush=True)
    del os.environ["PIP_EXTRA_INDEX_URL"]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(f"\nThe process that served the proxy peaked at {peak:.0f} MB.\n")


def idle(top: Path) -> None:
    roots = [project(top / "off", "[sandbox]\nnetwork = false"), project(top / "on", "")]
    print("| Milliseconds | `network = false` | Unset, and unused |\n|---|---|---|")
    for kind, command in ("a known command", "touch a"), ("unknown code", "sh /dev/null"):
        whole = {str(root): process(root, CASEL, "exec", "-c", command) for root in roots}
        warm = {str(root): partial(Workspace.open(root).execute, command) for root in roots}
        for name, work in ("`casel exec`", whole), ("`Workspace.execute`", warm):
            off, on = medians(work, 30).values()
            print(f"| {name} of {kind} | {off:.1f} | {on:.1f} |", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        os.environ.update(CASEL_HOME=f"{folder}/state", CASEL_RESIDENT="0")
        idle(Path(folder))
        print()
        downloads(Path(folder))


if __name__ == "__main__":
    main()
