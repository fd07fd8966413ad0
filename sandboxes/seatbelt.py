"""A command line for macOS's `sandbox-exec`, shared by all code that starts one.

Of the rules for one operation the last that matches decides, but a rule for `file-read-data` beats
any for `file-read*`. So an exception always names the same operations as its rule. Paths must be
real ones, and go in as parameters: no file name is ever read as a part of the profile.
"""

import os
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from casel.sandboxes.files import is_within, parents

PROGRAM = "/usr/bin/sandbox-exec"  # never one from PATH, which a command may have put there

# Any other service could act for the command outside the sandbox, as `open` and `osascript` do.
_SERVICES = (
    *("system.opendirectoryd.libinfo", "system.opendirectoryd.membership"),  # users and groups
    *("system.logger", "logd", "system.notification_center", "PowerManagement.control"),
    *("FontObjectsServer", "fonts"),
    "bsd.dirhelper",  # names the user's temporary folder
    "FSEvents",  # a development server watches its files
    *("SystemConfiguration.configd", "SystemConfiguration.DNSConfiguration"),  # uv needs these
)
# Go programs and pip have the system check each certificate.
_CERTIFICATE_SERVICES = ("trustd", "trustd.agent", "ocspd")
_NETWORK_SERVICES = ("networkd", "dnssd.service")
_KEYCHAIN_SERVICES = ("SecurityServer", "securityd.xpc", "secd")
# Not all of `kern.`, which holds the variables of the user's other processes.
_SYSCTLS = """
    hw. machdep. vm. sysctl. net.routetable. security.mac.lockdown kern.os kern.max kern.argmax
    kern.boot kern.clockrate kern.hostname kern.hv_ kern.iossupportversion kern.ipc. kern.ngroups
    kern.proc.all kern.proc.pid. kern.proc.pgrp. kern.secure_kernel kern.sysv. kern.tcsm_
    kern.usrstack kern.version kern.willshutdown
"""
_NAME_SERVER = "/private/var/run/mDNSResponder"
_READ = "file-read-data file-read-xattr"
_WRITE = "file-write* file-link"  # a hard link would make a file writable under another name

# Xcode's `git` keeps a cache in `xcrun_db`, also when the command may write nothing.
_BASE = """\
(version 1)
(deny default)
(allow process-exec process-fork)
(deny process-info*)
(allow process-info* signal (target self) (target same-sandbox))
(allow ipc-posix-sem ipc-posix-shm ipc-sysv-sem ipc-sysv-shm)
(allow user-preference-read iokit-get-properties)
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow sysctl-write (sysctl-name "kern.grade_cputype") (sysctl-name "kern.tcsm_enable"))
(allow system-socket (socket-domain AF_UNIX))
(allow system-socket (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))
(allow file-read*)
(deny file-link)
(allow file-write-data file-ioctl (subpath "/dev/fd")
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/random") (literal "/dev/urandom")
  (literal "/dev/tty") (literal "/dev/dtracehelper") (literal "/dev/ptmx"))
(allow file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/T/xcrun_db"))
(allow pseudo-tty)
(allow file-write* file-ioctl (literal "/dev/ptmx")
  (require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))
(allow file-ioctl (regex #"^/dev/ttys[0-9]+$"))
"""


class Reach(NamedTuple):
    """What a command may use besides files. By default, nothing."""

    network: bool = False  # all of it, with name lookups
    loopback: bool = False  # it may listen, and connect to this machine
    closed_ports: Collection[int] = ()  # exceptions to `loopback`
    certificates: bool = False
    sockets: Collection[str] = ()  # Unix sockets, or folders of them, besides the writable ones
    closed_sockets: Collection[str] = ()  # exceptions to the writable ones
    devices: Collection[str] = ()
    keychain: bool = False
    processes: bool = False  # it may list the user's others


def command_line(access: Mapping[str, str], reach: Reach) -> list[str]:
    """The words before a command's own.

    `access` gives "deny", "read" or "write" for real paths. The longest that holds a file decides,
    and what none holds can be read. The names, sizes and times of all files can be.
    """
    profile = _Profile()
    profile.add_files(access)
    profile.add_sockets(access, reach)
    profile.add_network(reach)
    profile.add_system(reach)
    definitions = [f"-D{name}={path}" for path, name in profile.parameters.items()]
    return [PROGRAM, "-p", "\n".join(profile.rules), *definitions, "--"]


class _Profile:
    def __init__(self) -> None:
        self.rules = [_BASE]
        self.parameters: dict[str, str] = {}

    def add_files(self, access: Mapping[str, str]) -> None:
        fixed: set[str] = set()
        above_writable: set[str] = set()
        for path, kind in sorted(access.items()):
            outer = _access_of(os.path.dirname(path), access) if path != "/" else "read"
            if (kind == "deny") != (outer == "deny"):
                self._add(kind != "deny", _READ, [self._path("subpath", path)])
            if (kind == "write") != (outer == "write"):
                self._add(kind == "write", _WRITE, [self._path("subpath", path)])
            if kind == "write":
                above_writable.update(parents(path))
            if kind != "write" or not os.path.isfile(path):  # programs replace a file by renaming
                fixed.update((path, *parents(path)))
        # Bun and others list each folder above their own, and stop at one that they cannot.
        listed = [path for path in sorted(above_writable) if _access_of(path, access) == "deny"]
        self._add(True, _READ, [self._path("literal", path) for path in listed])
        # A rule stays with its path, so renaming a folder would free all that is in it. And the
        # workspace must not be removed or renamed as a whole.
        movable = [path for path in sorted(fixed) if _access_of(path, access) == "write"]
        self._add(False, "file-write-unlink", [self._path("literal", path) for path in movable])

    def add_sockets(self, access: Mapping[str, str], reach: Reach) -> None:
        writable = [path for path, kind in sorted(access.items()) if kind == "write"]
        self._add(True, "network-bind network-inbound", self._sockets("local", writable))
        self._add(True, "network-outbound", self._sockets("remote", writable))
        closed = [p for p in reach.closed_sockets if any(is_within(p, w) for w in writable)]
        self._add(False, "network-outbound", self._sockets("remote", sorted(closed)))
        opened = [*reach.sockets, *([_NAME_SERVER] if reach.network else [])]
        self._add(True, "network-outbound", self._sockets("remote", opened))

    def add_network(self, reach: Reach) -> None:
        if reach.network or reach.loopback:
            # "localhost" would miss 127.0.0.1 on a socket that takes both kinds of address.
            self._add(True, "network-bind network-inbound", ['(local ip "*:*")'])
        if reach.network:
            self._add(True, "network-outbound", ['(remote ip "*:*")'])
        elif reach.loopback:
            # Never `local` here: every connection starts on this machine.
            self._add(True, "network-outbound", ['(remote ip "localhost:*")'])
            closed = [f'(remote ip "localhost:{port:d}")' for port in sorted(reach.closed_ports)]
            self._add(False, "network-outbound", closed)

    def add_system(self, reach: Reach) -> None:
        services: list[str] = [*_SERVICES]
        if reach.network or reach.certificates:
            services += _CERTIFICATE_SERVICES
        if reach.network:
            services += _NETWORK_SERVICES
        if reach.keychain:
            services += _KEYCHAIN_SERVICES
        sysctls = _SYSCTLS.split()
        if reach.processes:
            services.append("sysmond")  # for `pgrep`
            sysctls += ["kern.proc", "net."]
            self.rules.append("(allow process-info*)")
            # It is set-user-id, and no such program starts inside a sandbox.
            self.rules.append('(allow process-exec (literal "/bin/ps") (with no-sandbox))')
        self._add(True, "mach-lookup", [f'(global-name "com.apple.{name}")' for name in services])
        self._add(True, "sysctl-read", [f'(sysctl-name-prefix "{name}")' for name in sysctls])
        devices = [self._path("subpath", path) for path in reach.devices]
        self._add(True, "file-write-data file-ioctl", devices)

    def _add(self, allows: bool, operations: str, filters: list[str]) -> None:
        if filters:  # a rule without any would match everything
            self.rules.append(f"({'allow' if allows else 'deny'} {operations} {' '.join(filters)})")

    def _sockets(self, side: str, paths: Iterable[str]) -> list[str]:
        return [f"({side} unix-socket {self._path('subpath', path)})" for path in paths]

    def _path(self, kind: str, path: str) -> str:
        name = self.parameters.setdefault(path, f"PATH_{len(self.parameters)}")
        return f'({kind} (param "{name}"))'


def _access_of(path: str, access: Mapping[str, str]) -> str:
    while path not in access and path != "/":
        path = os.path.dirname(path)
    return access.get(path, "read")
