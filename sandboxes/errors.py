"""Expected errors, and the exit statuses of the command line."""

DONE = 0
FAILED = 1
USAGE = 2
WAITING = 75
REFUSED = 77
TIMED_OUT = 124
BROKEN = 125


class CaselError(Exception):
    """casel could not do its own job. The message names the cause and what to do next."""

    status = BROKEN


class UsageError(CaselError):
    """The arguments, the settings or the folder are wrong."""

    status = USAGE


class FailedError(CaselError):
    """What was asked for was tried and did not succeed; nothing was lost."""

    status = FAILED


class RefusedError(CaselError):
    """The caller may not do this."""

    status = REFUSED


class StartError(CaselError):
    """The sandbox could not be built, so the command did not run."""

    def __init__(self, cause: str) -> None:
        self.obstacle = f"the sandbox did not start ({cause})"
        super().__init__(f"{self.obstacle}; see `casel doctor`")
