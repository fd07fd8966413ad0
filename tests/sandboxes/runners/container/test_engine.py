import hashlib
import json

import pytest

from casel.sandboxes.errors import UsageError
from casel.sandboxes.runners.container.engine import Address, Engine, current_address


def test_the_engine_is_the_one_that_the_docker_program_would_take(home, monkeypatch):
    for name in ("HOST", "CONTEXT", "CONFIG", "TLS", "TLS_VERIFY", "CERT_PATH"):
        monkeypatch.delenv(f"DOCKER_{name}", raising=False)

    def context(name, host):
        key = hashlib.sha256(name.encode()).hexdigest()
        (folder := home / ".docker/contexts/meta" / key).mkdir(parents=True)
        (folder / "meta.json").write_text(json.dumps({"Endpoints": {"docker": {"Host": host}}}))
        return home / ".docker/contexts/tls" / key / "docker"

    context("desktop", "unix:///desktop.sock")
    (certificates := context("secure", "tcp://localhost:2376")).mkdir(parents=True)
    monkeypatch.setenv("DOCKER_CONTEXT", "secure")  # there is no config.json yet
    assert current_address() == Address("tcp://localhost:2376", str(certificates), True)
    (home / ".docker/config.json").write_text('{"currentContext": "desktop"}')
    assert current_address().url == "tcp://localhost:2376"
    monkeypatch.setenv("DOCKER_CONTEXT", "gone")
    with pytest.raises(UsageError, match="no context 'gone'"):
        current_address()
    monkeypatch.delenv("DOCKER_CONTEXT")
    assert current_address() == Address("unix:///desktop.sock")
    (home / ".docker/config.json").write_text("{")
    with pytest.raises(UsageError, match=r"config\.json cannot be read"):
        current_address()
    monkeypatch.setenv("DOCKER_HOST", "tcp://localhost:1")
    assert current_address() == Address("tcp://localhost:1")
    monkeypatch.setenv("DOCKER_TLS_VERIFY", "1")
    assert current_address() == Address("tcp://localhost:1", str(home / ".docker"), True)


def test_an_engine_that_cannot_be_used_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"no\.sock \(No such file"):
        Engine(Address(f"unix://{tmp_path}/no.sock"))
    with pytest.raises(UsageError, match="another machine"):
        Engine(Address("ssh://build.example"))
