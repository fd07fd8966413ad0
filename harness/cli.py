"""`python -m casel.harness.cli`, which earlier releases wrote into users' hooks."""

import runpy

if __name__ == "__main__":
    runpy.run_module("casel.cli", run_name="__main__")
