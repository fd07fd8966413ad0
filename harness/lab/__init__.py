"""Fitting, certifying and simulating the router.

Every figure is measured on data that its fit never saw, and every mode comes from the product's
own `choose`. Only this package needs the `lab` extra.
"""

from importlib.util import find_spec

from casel.sandboxes.errors import UsageError


def require_libraries() -> None:
    missing = [name for name in ("matplotlib", "numpy", "scipy", "sklearn") if not find_spec(name)]
    if missing:
        raise UsageError(
            f"this command needs {', '.join(missing)}: install casel with its extra, `casel[lab]`"
        )
