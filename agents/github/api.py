"""The few calls of GitHub's REST API that casel makes, for the workflow's own repository."""

import json
import os
import time
import urllib.request
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote, urlencode

from casel.harness.text import one_line
from casel.sandboxes.errors import CaselError, UsageError

TOKEN = "CASEL_GITHUB_TOKEN"
_WAITS = (1, 4)  # seconds before each retry
_PAGE, _MOST_PAGES = 100, 10


class ApiError(CaselError):
    def __init__(self, call: str, cause: str, code: int = 0) -> None:
        super().__init__(f"GitHub's API did not do {call}: {one_line(cause, 400)}")
        self.code = code


def variable(name: str) -> str:
    if value := os.environ.get(name):
        return value
    raise UsageError(f"{name} is not set: `casel github` runs as a step of casel's issue action")


class GitHub:
    def __init__(self) -> None:
        self.repository = variable("GITHUB_REPOSITORY")
        self._url = f"{variable('GITHUB_API_URL')}/repos/{self.repository}"
        self._token = variable(TOKEN).strip()

    def may_write(self, login: str) -> bool:
        """GitHub gives the maintain role as `write`, and the triage role as `read`."""
        try:
            found = self._get(f"collaborators/{quote(login, safe='')}/permission")
        except ApiError as error:
            if error.code == 404:
                return False
            raise
        return found["permission"] in ("admin", "write")

    def comment(self, number: int, text: str) -> None:
        self._call("POST", f"issues/{number}/comments", {"body": text})

    def acknowledge(self, number: int, comment: int) -> None:
        """On the comment, or on the issue if there is none."""
        target = f"comments/{comment}" if comment else number
        self._call("POST", f"issues/{target}/reactions", {"content": "eyes"})

    def pull_request(self, number: int) -> Any:
        return self._get(f"pulls/{number}")

    def open_pull_request_from(self, branch: str) -> Any:
        """None if there is none."""
        head = f"{self.repository.partition('/')[0]}:{branch}"
        return next(iter(self._get("pulls", head=head, state="open")), None)

    def create_pull_request(self, branch: str, base: str, title: str, text: str) -> Any:
        fields = {"head": branch, "base": base, "title": title, "body": text}
        return self._call("POST", "pulls", fields)

    def describe_pull_request(self, number: int, text: str) -> None:
        self._call("PATCH", f"pulls/{number}", {"body": text})

    def workflow_run(self, id: int) -> Any:
        return self._get(f"actions/runs/{id}")

    def artifacts(self, name: str) -> list[Any]:
        found = []
        for page in range(1, _MOST_PAGES + 1):
            part = self._get("actions/artifacts", name=name, per_page=_PAGE, page=page)
            found += part["artifacts"]
            if len(part["artifacts"]) < _PAGE:
                return found
        raise CaselError(f"{len(found):,} artifacts or more are named {name}: delete the old ones")

    def _get(self, path: str, **query: object) -> Any:
        return self._call("GET", f"{path}?{urlencode(query)}".removesuffix("?"))

    def _call(self, method: str, path: str, fields: Mapping[str, str] | None = None) -> Any:
        """A POST is not repeated: it may have been done although its reply was lost."""
        for wait in _WAITS if method != "POST" else ():
            try:
                return self._send(method, path, fields)
            except ApiError as error:
                if 0 < error.code < 500 and error.code != 429:
                    raise
            time.sleep(wait)
        return self._send(method, path, fields)

    def _send(self, method: str, path: str, fields: Mapping[str, str] | None) -> Any:
        headers = {"Accept": "application/vnd.github+json", "Content-Type": "application/json"}
        data = json.dumps(fields).encode() if fields else None
        request = urllib.request.Request(f"{self._url}/{path}", data, headers, method=method)
        request.add_unredirected_header("Authorization", f"Bearer {self._token}")
        try:
            with urllib.request.urlopen(request, timeout=60) as response:
                return json.load(response)
        except HTTPError as error:
            with error:
                cause = f"{error.code} {error.read(2000).decode(errors='replace')}"
            raise ApiError(f"{method} {path}", cause, error.code) from None
        except (OSError, HTTPException, json.JSONDecodeError) as error:
            raise ApiError(f"{method} {path}", str(error)) from None
