"""Say which backend is in use, what it enforces and what not, and how to get a better one.

Runs each hook that `casel install` wrote, and says whether the agent itself has called it.

Example:
  casel doctor
"""

import argparse
import os
import shutil
import sys
import time
from contextlib import suppress

from casel.agents.hosts import NAMES
from casel.agents.hosts import diagnosis as hooks
from casel.agents.hosts.hook import host_named
from casel.cli.output import add_json_flag, emit, show
from casel.harness.journal import space
from casel.harness.workspace import Workspace
from casel.sandboxes import backends, protections
from casel.sandboxes.backends import Diagnosis
from casel.sandboxes.errors import DONE

_NEVER_PROTECTED = (
    "against hostile code, which needs a virtual machine",
    "secrets in the workspace, or in folders of your home that do not start with a dot, "
    "unless `hide` under [sandbox] lists them",
)
_IN_PLACE = "edits that you make while a command runs in place: they are taken for the command's"
_APPARMOR = "kernel.apparmor_restrict_unprivileged_userns"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--backend", choices=backends.BACKENDS, help="examine this one")
    parser.add_argument("--image", help="the image for the docker backend")
    add_json_flag(parser)


def run(args: argparse.Namespace) -> int:
    workspace = Workspace.open(".", args.backend, args.image)
    diagnosis = backends.diagnose(workspace.folders)
    name, runner = workspace.sandbox.name, workspace.sandbox.runner
    runner_name = type(runner).__name__.lower()
    enforced = [
        text for key, (text, _) in protections.TEXTS.items() if key not in runner.unenforced
    ]
    gaps, advice = _gaps(workspace), _advice(workspace, diagnosis)
    harmless = workspace.settings.hooks.harmless
    examined = (hooks.diagnose(host_named(host), workspace.root, harmless) for host in NAMES)
    installed = [one for one in examined if one]
    if args.json:
        found = {"backend": name, "runner": runner_name, "confined": runner.confined}
        lists = {"enforced": enforced, "unprotected": gaps, "advice": advice}
        of_hooks = {"hooks": [one._asdict() for one in installed]}
        emit({"workspace": workspace.root, "state": workspace.state, **found, **lists, **of_hooks})
        return DONE
    used, cap = space.used(workspace.journal) / 1e6, workspace.settings.journal.max_megabytes
    show(f"workspace  {workspace.root}")
    show(f"journal    {workspace.state} ({used:,.0f} of {cap:,} MB)")
    show(f"backend    {name}, {f'confined ({runner_name})' if runner.confined else 'NOT confined'}")
    for title, lines in (
        *map(_about_hook, installed),
        ("It enforces", enforced),
        ("It does not protect", gaps),
        ("To get a better one", advice),
    ):
        if lines:
            show("\n  - ".join([f"\n{title}:", *lines]))
    return DONE


def _about_hook(found: hooks.Diagnosis) -> tuple[str, list[str]]:
    host = host_named(found.host)
    works = "it works: run as installed, it put a command under casel"
    if found.failure:
        works = f"it does NOT work: {found.failure}; run `casel install {host.name}` again"
    called = f"{host.title} has not called it since its file last changed; {host.first_step}"
    if found.last_called:
        when = time.strftime("%Y-%m-%d %H:%M", time.localtime(found.last_called))
        called = f"{host.title} called it at {when}"
    return f"The hook for {host.title}", [works, called, *found.warnings]


def _gaps(workspace: Workspace) -> list[str]:
    runner, settings = workspace.sandbox.runner, workspace.settings.sandbox
    gaps = [text for key, (_, text) in protections.TEXTS.items() if key in runner.unenforced]
    if not runner.can_mount:
        gaps.append(_IN_PLACE)
    if runner.confined:
        gaps += _NEVER_PROTECTED
    elif settings.hide:
        gaps.append("what `hide` under [sandbox] lists")
    keys = ("network", "ports", "env", "readable", "writable", "sockets", "devices")
    if allowed := [key for key in keys if getattr(settings, key)]:
        gaps.append(f"what [sandbox] in casel.toml allows: {', '.join(allowed)}")
    return gaps


def _advice(workspace: Workspace, found: Diagnosis) -> list[str]:
    name, able = workspace.sandbox.name, found.bubblewrap
    if name in ("overlay", "docker"):
        return []
    if able.overlays:
        return ['the overlay backend works here: set `backend = "auto"` under [sandbox]']
    advice = []
    if name == "host" and (able.confines or not found.obstacle):
        advice.append('commands can be confined here: set `backend = "auto"` under [sandbox]')
    if able.confines:
        return [
            *advice,
            f"overlays, which cost the same on any size of repository, fail: {able.obstacle}",
            "they need Linux 5.11, a workspace of your own with no mounts in it, and CASEL_HOME "
            "on a local file system",
        ]
    if sys.platform != "darwin":
        advice += _for_bubblewrap(able.obstacle)
        advice += [found.obstacle] if found.obstacle else []
    elif found.obstacle:
        advice.append(f"Seatbelt fails: {found.obstacle}")
        advice.append("macOS refuses a sandbox inside another, such as Codex's or Claude Code's")
    if os.path.exists(f"{workspace.root}/.devcontainer/devcontainer.json"):
        return [*advice, 'use the dev container\'s image: set `backend = "docker"` under [sandbox]']
    return [*advice, 'use Docker: set `image = "..."` under [sandbox]']


def _for_bubblewrap(obstacle: str) -> list[str]:
    advice = ["install bubblewrap, as with `sudo apt-get install bubblewrap`"]
    if is_installed := shutil.which("bwrap"):
        advice = [f"bubblewrap fails: {obstacle}"]
    remedy = (
        f"`echo {_APPARMOR}=0 | sudo tee /etc/sysctl.d/60-user-namespaces.conf && "
        "sudo sysctl --system` allows them, to all programs"
    )
    if _is_on(_APPARMOR):
        advice.append(f"AppArmor forbids the user namespaces that it needs; {remedy}")
    elif is_installed:
        advice.append(
            "it needs user namespaces, which most containers forbid. So does AppArmor on "
            f"Ubuntu 24.04, where {remedy}"
        )
    return advice


def _is_on(setting: str) -> bool:
    with suppress(OSError), open(f"/proc/sys/{setting.replace('.', '/')}") as file:
        return file.read().strip() == "1"
    return False
