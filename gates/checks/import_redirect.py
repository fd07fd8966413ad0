"""Copied to a folder on PYTHONPATH as `sitecustomize`, for checks that run with no sandbox.

With no mount to put the candidate at the checkout's path, this sends every import that would
come from the user's checkout to the same place in the candidate. It runs in the project's own
Python, so it uses nothing of casel and no recent syntax.
"""

import json
import os
import sys
from importlib import machinery, util
from typing import Any, Optional


class Redirect:
    def __init__(self, homes: "list[str]", candidate: str) -> None:
        self.homes = sorted(homes, key=len, reverse=True)
        self.candidate = candidate

    def moved(self, path: str) -> str:
        real = os.path.realpath(path) + "/"
        installed = (
            self.candidate,
            os.path.realpath(sys.prefix),
            os.path.realpath(sys.base_prefix),
        )
        if not any(real.startswith(folder + "/") for folder in installed):
            for home in self.homes:
                if real.startswith(home + "/"):
                    return self.candidate + real[len(home) : -1]
        return path

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        """Editable installs also come as finders of their own, which ignore `sys.path`."""
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = getattr(finder, "find_spec", lambda *_: None)(name, path, target)
            if spec is not None:
                return self.checked(spec)
        return None

    def checked(self, spec: machinery.ModuleSpec) -> Optional[machinery.ModuleSpec]:  # noqa: UP045
        if not (spec.has_location and spec.origin) or self.moved(spec.origin) == spec.origin:
            return spec
        if not os.path.exists(self.moved(spec.origin)):
            raise ModuleNotFoundError(f"No module named {spec.name!r}", name=spec.name)
        return util.spec_from_file_location(spec.name, self.moved(spec.origin))


def install() -> None:
    folder = os.path.dirname(__file__)
    with open(os.path.join(folder, "redirect.json")) as file:
        redirect = Redirect(**json.load(file))
    sys.path[:] = [redirect.moved(entry) for entry in sys.path if entry != folder]
    sys.meta_path.insert(0, redirect)
    open(os.path.join(folder, "loaded"), "w").close()
    hidden = machinery.PathFinder.find_spec("sitecustomize")
    if hidden and hidden.loader:
        hidden.loader.exec_module(util.module_from_spec(hidden))


if __name__ == "sitecustomize":
    install()
