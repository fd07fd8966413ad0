"""Stands in for macOS's `sandbox-exec`: reads the profile, and enforces it with bubblewrap.

It knows the language only as far as casel writes it, and refuses the rest. It shows that a profile
says what is meant, under the order of rules that others have measured. It cannot show that macOS
accepts it, or that the list of services is long enough.
"""

import getopt
import os
import re
import sys

_OTHER_FILTERS = (
    *("target", "global-name", "sysctl-name", "sysctl-name-prefix", "iokit-registry-entry-class"),
    *("socket-domain", "require-all", "regex", "with"),
)


def parse(text):
    stack = [[]]
    for token in re.findall(r'#?"[^"]*"|[()]|[^\s()]+', text):
        if token == "(":
            stack.append([])
        elif token == ")":
            stack[-2].append(stack.pop())
        else:
            stack[-1].append(token.strip('"'))
    (forms,) = stack
    return forms


class Profile:
    def __init__(self, words):
        options, self.command = getopt.getopt(words, "p:D:")
        self.parameters = dict(value.split("=", 1) for flag, value in options if flag == "-D")
        version, *forms = parse(dict(options)["-p"])
        assert version == ["version", "1"]
        self.rules = {}
        for action, *rest in forms:
            filters = [self._filter(*part) for part in rest if isinstance(part, list)]
            for operation in (part for part in rest if isinstance(part, str)):
                rule = {"allow": True, "deny": False}[action], filters or [""]
                self.rules.setdefault(operation, []).append(rule)

    def _filter(self, kind, *values):
        """As the start of the subjects that it matches; see `allows`."""
        if kind in ("subpath", "literal"):
            (path,) = values
            path = self.parameters[path[1]] if isinstance(path, list) else path
            return f"{path}/\0" if kind == "literal" else f"{path.rstrip('/')}/"
        if kind in ("local", "remote") and values[0] == "unix-socket":
            return f"unix{self._filter(*values[1])}"
        if kind in ("local", "remote"):
            host, port = re.fullmatch(r"(\*|localhost):(\*|\d+)", values[1]).groups()
            return f"ip/{host}/{port}/".partition("*")[0]
        assert kind in _OTHER_FILTERS, kind
        return f"{kind}/{values[0]}" + ("" if kind.endswith("prefix") else "/")

    def allows(self, operation, subject):
        """A subject is a path, `unix` and a path, `ip/HOST/PORT`, or `FILTER/NAME`."""
        for name in (operation, f"{operation.rpartition('-')[0]}*", "default"):
            for is_allowed, filters in reversed(self.rules.get(name, [])):
                if f"{subject.rstrip('/')}/\0".startswith(tuple(filters)):
                    return is_allowed
        raise AssertionError("there is no default")


def _mounts(profile):
    mounts, read_only = ["--ro-bind", "/", "/", "--dev", "/dev", "--bind", "/proc", "/proc"], []
    for path in sorted(set(profile.parameters.values()) - {"/"}):
        # Seatbelt matches a file by its real path only.
        is_file = os.path.isfile(path)
        if os.path.realpath(path) != path or not (is_file or os.path.isdir(path)):
            continue
        if profile.allows("file-write-data", path):
            mounts += ["--bind", path, path]
        elif profile.allows("file-read-data", path if is_file else f"{path}/entry"):
            mounts += ["--ro-bind", path, path]
        elif is_file:
            mounts += ["--ro-bind", os.devnull, path]
        else:
            mounts += ["--tmpfs", path]
            read_only += ["--remount-ro", path]
    return mounts + read_only


def main(library, bubblewrap, *words):
    profile = Profile(words)
    destinations = "".join(
        f"{'+' if is_allowed else '-'}{start}\n"
        for is_allowed, filters in profile.rules.get("network-outbound", [])
        for start in filters
    )
    os.environ.update(LD_PRELOAD=library, STAND_IN_DESTINATIONS=destinations)
    if not profile.allows("signal", "target/others"):
        os.environ["STAND_IN_SESSION"] = str(os.getsid(0))
    import _signal

    _signal.signal(_signal.SIGPIPE, _signal.SIG_DFL)
    os.execv(bubblewrap, ["bwrap", "--cap-drop", "ALL", *_mounts(profile), "--", *profile.command])


if __name__ == "__main__":
    main(*sys.argv[1:])
