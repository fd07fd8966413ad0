"""A stand-in for GitHub on loopback: its REST API, and a runner for the example workflow."""

import json
import os
import re
import shutil
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import yaml

from support import sh

ROOT = Path(__file__).parents[1]
WORKFLOW = yaml.safe_load((ROOT / "examples/issue.yml").read_text())
ACTION = yaml.safe_load((ROOT / "actions/issue/action.yml").read_text())
PEOPLE = {"owner": "admin", "writer": "write", "triager": "read", "stranger": "none"}
ISSUE, PULL = 7, 8


def labelled(by="writer", label="casel", title="Mend mean()", body=None, state="open"):
    issue = {"number": ISSUE, "title": title, "body": body, "state": state}
    common = {"sender": {"login": by}, "repository": {"default_branch": "main"}}
    return {"action": "labeled", "label": {"name": label}, "issue": issue, **common}


def commented(text, by="writer", on=ISSUE):
    event = labelled(by) | {"action": "created", "comment": {"id": 99, "body": text}}
    del event["label"]
    if on != ISSUE:
        event["issue"] |= {"number": on, "pull_request": {"url": "somewhere"}}
    return event


class StandIn:
    """A job's token is `ghs_` and its name, and may do what the workflow grants that job."""

    def __init__(self, folder):
        self.folder, self.origin = folder, folder / "origin"
        self.comments, self.reactions, self.pulls, self.artifacts = [], [], [], []
        self.runs = {1: {"id": 1, "workflow_id": 1, "event": "issues"}}
        self.failures, self.log = [], ""

    def answer(self, method, path, query, fields, job):
        if self.failures:
            return self.failures.pop(), {"message": "Unavailable"}
        scopes = {"issues": "issues", "pulls": "pull-requests", "actions": "actions"}
        if scope := scopes.get(path.split("/")[0]):
            granted = WORKFLOW["jobs"][job]["permissions"].get(scope)
            if granted != "write" and (granted, method) != ("read", "GET"):
                return 403, {"message": "Resource not accessible by integration"}
        if len(fields.get("body", "")) > 65536:
            return 422, {"message": "Body is too long"}
        match method, *path.split("/"):
            case "GET", "collaborators", login, "permission" if login in PEOPLE:
                return 200, {"permission": PEOPLE[login]}
            case "POST", "issues", number, "comments":
                self.comments.append((int(number), fields["body"]))
                return 201, {}
            case "POST", "issues", *_, "reactions":
                self.reactions.append(path)
                return 201, {}
            case "GET", "pulls":
                return 200, [p for p in self.pulls if f"us:{p['head']['ref']}" == query["head"]]
            case "POST", "pulls":
                sh(self.origin, f"git rev-parse {fields['head']} {fields['base']} --")
                head = {"ref": fields["head"], "repo": {"full_name": "us/calc"}}
                self.pulls.append({**fields, "number": PULL + len(self.pulls), "head": head})
                return 201, self.pulls[-1]
            case "GET" | "PATCH", "pulls", number:
                self.pulls[int(number) - PULL] |= fields
                return 200, self.pulls[int(number) - PULL]
            case "GET", "actions", "runs", id:
                return 200, self.runs[int(id)]
            case "GET", "actions", "artifacts":
                size, named = int(query["per_page"]), query["name"]
                found = [a for a in self.artifacts if a["name"] == named]
                return 200, {"artifacts": found[(int(query["page"]) - 1) * size :][:size]}
        return 404, {"message": "Not Found"}

    def add_run(self, event, workflow=1):
        id = len(self.runs) + 1
        self.runs[id] = {"id": id, "workflow_id": workflow, "event": event}
        return id

    def add_artifact(self, name, run, expired=False):
        id = len(self.artifacts)
        made = {"created_at": f"2026-01-01T{id // 60:02}:{id % 60:02}:00Z", "expired": expired}
        self.artifacts.append({"id": id, "name": name, "workflow_run": {"id": run}, **made})

    def happen(self, event):
        """Run the workflow, each job in a folder of its own. Gives the exit status of each."""
        run = self.add_run("issue_comment" if "comment" in event else "issues")
        context = {"vars.CASEL_MODEL": "m", "github.event.label.name": "casel"}
        statuses = {}
        for name, job in WORKFLOW["jobs"].items():
            if name == "accept" or _value(job["if"], context):
                runner = _Runner(self, run, name, event)
                outputs = runner.steps(job["steps"], {**context, **runner.context}, {})
                for key, text in job.get("outputs", {}).items():
                    context[f"needs.{name}.outputs.{key}"] = _filled(text, outputs)
                statuses[name] = runner.status
        return statuses


def _value(expression, context):
    """Of GitHub's expressions, only what the action and the example use."""
    python = re.sub(r"'[^']*'|([a-z]+\.[\w.-]+)", lambda m: _word(m, context), expression)
    python = python.replace("always()", "True").replace("&&", "and").replace("||", "or")
    return eval(python, {})


def _word(found, context):
    return repr(context.get(found[1], "")) if found[1] else found[0]


def _filled(text, context):
    return re.sub(r"\$\{\{ (.*?) }}", lambda m: str(_value(m[1], context)), str(text))


class _Runner:
    def __init__(self, github, run, job, event):
        self.github, self.run, self.status = github, run, 0
        self.folder = github.folder / f"{run}-{job}"
        self.work = self.folder / "work"
        self.work.mkdir(parents=True)
        (self.folder / "event").write_text(json.dumps(event))
        self.context = {"github.token": f"ghs_{job}", "runner.temp": str(self.folder / "temp")}
        self.env = {
            "CASEL_HOME": self.folder / "state",
            "RUNNER_TEMP": self.folder / "temp",
            "GITHUB_EVENT_PATH": self.folder / "event",
            "GITHUB_OUTPUT": self.folder / "output",
            "GITHUB_RUN_ID": str(run),
        }

    def steps(self, steps, context, env):
        for step in steps:
            condition = step.get("if", "True")
            if (self.status and "always()" not in condition) or not _value(condition, context):
                continue
            given = {key: _filled(text, context) for key, text in step.get("with", {}).items()}
            own = {key: _filled(text, context) for key, text in step.get("env", {}).items()}
            for key, text in self._step(step, given, env | own).items():
                context[f"steps.{step.get('id')}.outputs.{key}"] = text
        return context

    def _step(self, step, given, env):
        github, action = self.github, step.get("uses", "").partition("@")[0]
        stored = github.folder / f"artifact-{given.get('run-id', self.run)}-{given.get('name')}"
        if action == "OWNER/casel/actions/issue":
            context = dict(self.context)
            for key, spec in ACTION["inputs"].items():
                context[f"inputs.{key}"] = given.get(key, _filled(spec.get("default"), context))
            self.steps(ACTION["runs"]["steps"], context, env)
            return {key: _filled(o["value"], context) for key, o in ACTION["outputs"].items()}
        if action == "actions/checkout":
            sh(self.work, f"git clone -q --no-local '{github.origin}' .")
            if given.get("persist-credentials") != "False":
                sh(self.work, f"git config http.extraheader {self.context['github.token']}")
        elif action == "actions/upload-artifact" and any(Path(given["path"]).glob("*")):
            shutil.copytree(given["path"], stored)
            github.add_artifact(given["name"], self.run)
        elif action == "actions/download-artifact" and stored.exists():
            shutil.copytree(stored, given["path"], dirs_exist_ok=True)
        elif "run" in step and step.get("id") not in ("install", "sandbox"):
            return self._shell(step["run"], env)
        return {}

    def _shell(self, script, env):
        assert "${{" not in script, "an expression in a script would make text into code"
        self.env["GITHUB_OUTPUT"].write_text("")
        done = subprocess.run(
            ["bash", "-eo", "pipefail", "-c", script],
            cwd=self.work,
            env={**os.environ, **self.env, **env},
            capture_output=True,
            text=True,
        )
        self.status = done.returncode
        self.github.log += done.stdout + done.stderr
        return dict(x.split("=", 1) for x in self.env["GITHUB_OUTPUT"].read_text().splitlines())


@contextmanager
def serving(folder, monkeypatch):
    github = StandIn(folder)

    class Handler(BaseHTTPRequestHandler):
        def _answer(self):
            url, size = urlsplit(self.path), int(self.headers.get("Content-Length", 0))
            status, body = github.answer(
                self.command,
                url.path.removeprefix("/repos/us/calc/"),
                dict(parse_qsl(url.query)),
                json.loads(self.rfile.read(size) or "{}"),
                self.headers["Authorization"].removeprefix("Bearer ghs_"),
            )
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        do_GET = do_POST = do_PATCH = _answer

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        for name in ("GITHUB_API_URL", "GITHUB_SERVER_URL"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}")
        for name in ("GITHUB_TOKEN", "GH_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("GITHUB_REPOSITORY", "us/calc")
        monkeypatch.setenv("GITHUB_RUN_ID", "1")
        monkeypatch.setenv("RUNNER_TEMP", str(folder / "temp"))
        try:
            yield github
        finally:
            server.shutdown()
