"""What needs no person because the sandbox confines it. The commands are routed, and never run."""

import pytest

from backends import on


def confined():
    return True


MIGRATIONS = [
    "python manage.py migrate",
    "uv run alembic upgrade head",
    "npx prisma migrate dev --name add_todo",
    "bin/rails db:create db:migrate",
    "DATABASE_URL=sqlite:///dev.db flask db upgrade",
    "npm run db:migrate",
    "make migrate",
    "python scripts/migrate.py",
]
SIGNALS = [
    "kill 123",
    "kill -9 $(cat server.pid)",
    "pkill -f vite",
    "fuser -k 3000/tcp",
    "lsof -ti:3000 | xargs kill",
]


@pytest.mark.parametrize("command", MIGRATIONS + SIGNALS)
def test_it_is_tried_in_a_sandbox_and_asked_without_one(routing, command):
    route = routing()(command, is_confined=confined)
    assert route.mode == "sandbox"
    assert not (route.assessment.network or route.assessment.services)
    assert routing()(command).mode == "approve"


@pytest.mark.parametrize(
    "command",
    [
        "DATABASE_URL=postgres://localhost/app alembic upgrade head",
        "DATABASE_URL=$(cat url) alembic upgrade head",
        "RAILS_ENV=production rails db:migrate",
        "python manage.py migrate --settings=app.settings.prod",
        "python manage.py flush",
        "npx dotenv -e .env.production -- drizzle-kit push",
        "bin/rake db:migrate VERSION=0",
        "make migrate deploy",
        "rake db:migrate release",
        "python manage.py migrate && git push",
        "sudo kill 123",
        "ssh box pkill node",
        "pkill postgres",
        "curl -d a=1 https://example.com localhost:3000",
        "curl -X POST --unix-socket /run/docker.sock http://localhost/containers/a/stop",
    ],
)
def test_what_is_meant_for_the_host_or_a_server_is_still_asked(routing, command):
    assert routing()(command, is_confined=confined, has_jobs=True).mode == "approve"


@pytest.mark.parametrize("setting", ["network = true", "ports = [5432]"])
def test_a_migration_is_asked_once_the_settings_could_open_a_database(routing, setting):
    route = routing(f"[sandbox]\n{setting}")
    assert route("python manage.py migrate", is_confined=confined).mode == "approve"


def test_a_migration_is_asked_if_the_callers_database_is_a_server(routing):
    env = {"DATABASE_URL": "postgres://localhost/app"}
    assert routing()("alembic upgrade head", is_confined=confined, env=env).mode == "approve"


def test_an_allow_rule_still_runs_it_on_the_host(routing):
    route = routing('[[rule]]\nmatch = "pkill -f vite"\nthen = "allow"')
    assert route("pkill -f vite", is_confined=confined).on_host


@pytest.mark.parametrize(
    "command",
    [
        "curl -sS -d a=1 http://127.0.0.1:3000/todos",
        "curl -X DELETE localhost:3000/todos/1 | jq .",
        "http POST :3000/todos title=milk",
        "wget --post-data a=1 -qO- http://localhost:3000/",
    ],
)
def test_a_request_to_loopback_is_tried_if_a_job_or_an_opened_port_can_answer(routing, command):
    def mode(settings, **known):
        route = routing(f"[sandbox]\n{settings}")(command, is_confined=confined, **known)
        assert not route.assessment.network
        return route.mode

    assert mode("ports = [3000]") == mode("", has_jobs=True) == "sandbox"
    assert mode("") == mode("ports = [4000]") == mode("network = true", has_jobs=True) == "approve"


def test_beside_a_job_ps_lists_the_processes_that_kill_can_reach(routing):
    assert routing()("ps aux").assessment.services
    assert not routing()("ps aux", has_jobs=True).assessment.services


@pytest.mark.parametrize(
    ("command", "mode"),
    [
        ("echo a > /tmp/note && rm -f /tmp/note /tmp/*.log", "sandbox"),
        ("rm -rf /tmp/build && mkdir /tmp/build", "sandbox"),
        ("find /tmp -name 'shot-*.png' -delete", "sandbox"),
        ("rm -rf /tmp/*", "approve"),
        ("find /tmp -mtime +1 -delete", "approve"),
        ("find /tmp -type f -exec rm {} +", "approve"),
    ],
)
def test_only_wiping_the_temporary_folder_is_asked(routing, command, mode):
    assert routing()(command).mode == mode


@on("overlay", "host")
def test_the_workspace_tells_the_router_whether_its_sandbox_confines(backend, checkout):
    mode = backend.open(checkout).route("pkill -f vite").mode
    assert mode == {"overlay": "sandbox", "host": "approve"}[backend.kind]


def test_a_frameworks_console_is_tried_like_its_migrations(routing):
    def mode(code, settings=""):
        command = f'python manage.py shell -v 0 -c "{code}"'
        return routing(f"[sandbox]\n{settings}")(command, is_confined=confined).mode

    update = "Todo.objects.update(done=True)"
    assert mode(update) in ("sandbox", "verify")
    assert mode(update, "ports = [5432]") == mode("Todo.objects.all().delete()") == "approve"
