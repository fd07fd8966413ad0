"""Add a project's first checks to the text of its casel.toml."""

import codecs
from collections.abc import Sequence

import tomlkit
from tomlkit.items import String

from casel.gates.detect.first_checks import Toolchain
from casel.harness.settings.gate import Check

_INSTALLED = "Dependencies come from your checkout. To install them afresh instead:"
_NO_REPORT = "Have it write JUnit XML to {junit}, and missing tests are noticed."


def with_checks(present: bytes, toolchains: Sequence[Toolchain]) -> bytes:
    """What is set already stays as it is."""
    text = present.decode("utf-8-sig")
    document, addition = tomlkit.parse(text), tomlkit.document()
    gate = document.get("gate", tomlkit.table())
    setup = " && ".join(tool.setup for tool in toolchains if tool.setup)
    if setup and "setup" not in gate:
        if any(tool.setup and not tool.is_installed for tool in toolchains):
            gate["setup"] = _command(setup)
        elif "gate" not in document:
            gate.add(tomlkit.comment(_INSTALLED))
            gate.add(tomlkit.comment(tomlkit.dumps({"setup": setup}).strip()))
    carried = gate.get("carry", [])
    if carry := [path for tool in toolchains for path in tool.carry if path not in carried]:
        gate["carry"] = [*carried, *carry]
    if "gate" not in document and (setup or carry):
        addition["gate"] = gate
    addition["check"] = _checks(toolchains)
    document.pop("check", None)  # `check = []`
    kept, added = document.as_string(), "\n" * bool(present) + addition.as_string()
    if "\r\n" in text:
        added = added.replace("\n", "\r\n")
    mark = codecs.BOM_UTF8 if present.startswith(codecs.BOM_UTF8) else b""
    return mark + (kept + added).encode()


def _checks(toolchains: Sequence[Toolchain]) -> object:
    checks = tomlkit.aot()
    for tool in toolchains:
        for check in (Check("build", tool.build), tool.tests):
            if not check.run:
                continue
            table = tomlkit.table()
            table["name"] = f"{tool.name}-{check.name}" if len(toolchains) > 1 else check.name
            table["run"] = _command(check.run)
            if check.report:
                table["report"] = check.report
            elif check.name == "tests" and tool.name in ("node", "make"):
                table.add(tomlkit.comment(_NO_REPORT))
            checks.append(table)
    return checks


def _command(text: str) -> String:
    return tomlkit.string(text, literal='"' in text)
