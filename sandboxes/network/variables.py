"""The variables that tell a command's programs how the network is reached."""

from collections.abc import Mapping

# Without these, package managers retry for minutes against a missing network.
OFFLINE = {
    "UV_OFFLINE": "1",
    "npm_config_offline": "true",
    "CARGO_NET_OFFLINE": "true",
    "PIP_RETRIES": "0",
}
# For Node's own `fetch`. Some versions warn of it at each start, and npm does not need it.
FOR_NODE = {"NODE_USE_ENV_PROXY": "1"}

_PROXIES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")
_FALLBACKS = ("all_proxy", "ALL_PROXY")
_LOOPBACK = ("localhost", ".localhost", "127.0.0.1", "0.0.0.0", "::1")


def for_proxy(
    env: Mapping[str, str], port: int, password: str, has_network: bool
) -> dict[str, str]:
    """With `has_network`, programs that ignore the usual variables are left to connect directly."""
    url = f"http://casel:{password}@127.0.0.1:{port}" if password else f"http://127.0.0.1:{port}"
    found = dict.fromkeys([*_PROXIES, *(name for name in _FALLBACKS if name in env)], url)
    found["no_proxy"] = found["NO_PROXY"] = ",".join(_LOOPBACK)
    if has_network:
        return found
    found["YARN_HTTP_PROXY"] = found["YARN_HTTPS_PROXY"] = url
    java = " ".join(f"-D{s}.proxyHost=127.0.0.1 -D{s}.proxyPort={port}" for s in ("http", "https"))
    for scheme in ("http", "https") if password else ():
        java += f" -D{scheme}.proxyUser=casel -D{scheme}.proxyPassword={password}"
    maven = f"{java} -Daether.connector.http.useSystemProperties=true"
    for name, options in ("GRADLE_OPTS", java), ("MAVEN_OPTS", maven):
        found[name] = f"{env.get(name, '')} {options}".lstrip()
    return found


def over_settings_files(url: str) -> dict[str, str]:
    """A proxy in a tool's own settings wins over the usual variables, but not over these."""
    names = ("npm_config_proxy", "npm_config_https_proxy", "PIP_PROXY", "CARGO_HTTP_PROXY")
    return dict.fromkeys(names, url)


def names_only_http_proxies(env: Mapping[str, str]) -> bool:
    """Whether casel's proxy can follow each proxy of the user's."""
    urls = (env.get(name, "") for name in (*_PROXIES, *_FALLBACKS))
    return all(url.startswith("http://") or "://" not in url for url in urls)
