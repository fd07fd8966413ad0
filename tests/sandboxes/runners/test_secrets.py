import configparser
import tomllib
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from casel.sandboxes.runners.environment import is_harmless
from casel.sandboxes.runners.secrets import without_secrets


@pytest.mark.parametrize(
    "variable",
    [
        *("MAX_TOKENS=4096", "API_BASE_URL=http://localhost:3000", "AWS_REGION=us-east-1"),
        *("TOKENIZERS_PARALLELISM=false", "SESSION_TIMEOUT=30m", "AUTH_ENABLED=true"),
        *("MODEL=gpt-4o-mini-2024-07-18", "DATABASE_URL=sqlite:///dev.db", "GREETING=good day"),
        *("AUTH_URL=https://login.example.com/realms/dev", "GIT_AUTHOR_NAME=Dev", "TZ=Asia/Tokyo"),
        *("GITHUB_SHA=9f8e7d6c5b4a39281706f5e4d3c2b1a098765432", "ADMIN=dev@example.com"),
        *("KEYBOARD_LAYOUT=de", "GOPRIVATE=example.com/*", "REPO=ssh://git@example.com/a.git"),
    ],
)
def test_an_ordinary_setting_is_harmless(variable):
    assert is_harmless(*variable.split("=", 1), "")


@pytest.mark.parametrize(
    "variable",
    [
        *("DB_PASSWORD=1234", "API_KEY=dev", "GH_TOKENS=a1b2c3d4e5f6a7b8", "PGPASSWORD=postgres"),
        *("DATABASE_URL=postgres://me:pw@localhost/db", "CONNECTION=Server=a;Password=b"),
        *("SERVICE=9f8e7d6c5b4a39281706f5e4", "ID=3f2b8c1e-9d4a-4e7b-a1c2-5d6e7f8a9b0c"),
        *("ANYTHING=sk-made-up", "SLACK_WEBHOOK_URL=https://hooks.example/a/b", "X=aBcDeFgHiJkL"),
        *("BUNDLE_GEMS__EXAMPLE__COM=me:pw", "FEED=https://example.com/?token=abc", "DB=p4ss!word"),
        *("NPM_CONFIG__AUTH=abc", "AUTHORIZATION=Basic abc", "PIP_INDEX_URL=https://t@example.com"),
    ],
)
def test_what_might_be_a_secret_is_not(variable):
    assert not is_harmless(*variable.split("=", 1), "")


FILES = {
    "npm": (
        "@team:registry=https://npm.example/\n//npm.example/:_authToken=SECRET\n_auth = SECRET==\n"
        "; //old.example/:_password=SECRET\nignore-scripts=true\n@auth0:registry=https://a.example\n",
        ["@team:registry=https://npm.example/", "ignore-scripts=true", "@auth0:registry="],
    ),
    "yarn 1": (
        '"//npm.example/:_authToken" "SECRET"\nregistry "https://npm.example"\n',
        ['registry "https://npm.example"'],
    ),
    "yarn": (
        "npmScopes:\n  auth:\n    npmAuthToken: >-\n      SECRET\n    npmAuthIdent: me:SECRET\n"
        "    npmRegistryServer: https://npm.example\nenableScripts: false\n",
        ["  auth:\n    npmRegistryServer: https://npm.example\nenableScripts: false"],
    ),
    "pip": (
        "[global]\nindex-url = https://me:SECRET@pip.example/simple\nextra-index-url =\n"
        "    https://SECRET@a.example/\n    https://b.example/\nrequire-hashes = true\n",
        ["https://pip.example/simple", "https://a.example/", "require-hashes = true"],
    ),
    "cargo": (
        '[registries.team]\nindex = "sparse+https://crates.example/"\ntoken = """\nSECRET\n"""\n'
        '[registries]\nother = { index = "https://o.example/", token = "SECRET" }\n',
        ["sparse+https://crates.example/", "https://o.example/"],
    ),
    "conda": (
        "channels:\n  - https://conda.example/t/SECRET/team\n  - defaults\n",
        ["https://conda.example/t/", "defaults"],
    ),
    "gradle": (
        "repoPassword=SEC\\\n  SECRET\nsigning.key:SECRET\norg.gradle.jvmargs=-Xmx2g\n",
        ["org.gradle.jvmargs=-Xmx2g"],
    ),
    "bundler": (
        '---\nBUNDLE_GEMS__EXAMPLE__COM: "me:SECRET"\nBUNDLE_FROZEN: "true"\n',
        ["BUNDLE_FROZEN"],
    ),
    "maven": (
        "<settings><server><id>a</id><password>\n<![CDATA[SECRET]]></password><httpHeaders>"
        "<property><name>Private</name><value>SECRET</value></property></httpHeaders></server>"
        "<mirror><url>https://maven.example</url></mirror></settings>",
        ["<url>https://maven.example</url>"],
    ),
    "nuget": (
        '<?xml version="1.0"?>\n<configuration><add key="team" value="https://nuget.example"/>\n'
        '<add key="ClearTextPassword" value="SECRET" />\n'
        '<add key="ClearTextPassword" value="SECRET"></add></configuration>',
        ["https://nuget.example"],
    ),
    "git": (
        '[url "https://me:SECRET@example.com/"]\n\tinsteadOf = https://example.com/\n'
        "[http] extraHeader = Authorization: Basic SECRET\n[github]\n\ttoken = SECRET\n"
        '[credential]\n\thelper = "!f() { echo password=SECRET; }; f"\n'
        "[sendemail]\n\tsmtpPass = SECRET\n[user]\n\tsigningKey = ABCD1234\n"
        '[alias]\n\tauthors = shortlog -sn\n\tlg = "!f() { git log --format=\'%h\' "$@"; }; f"\n'
        '[includeIf "gitdir:~/keys/"]\n\tpath = ~/.git-keys\n',
        ["signingKey = ABCD1234", "authors = shortlog", "--format='%h'", "path = ~/.git-keys"],
    ),
}


@pytest.mark.parametrize("tool", FILES)
@pytest.mark.parametrize("start, end", [("", "\n"), ("\ufeff", "\r\n")], ids=["plain", "windows"])
def test_a_settings_file_loses_its_secrets_and_nothing_else(tool, start, end):
    text, kept = FILES[tool]
    cleaned = without_secrets((start + text.replace("\n", end)).encode()).decode("utf-8-sig")
    assert "SEC" not in cleaned
    assert [line for line in kept if line.replace("\n", end) not in cleaned] == []
    parse = {
        "pip": configparser.ConfigParser().read_string,
        "cargo": tomllib.loads,
        "maven": ElementTree.fromstring,
        "nuget": ElementTree.fromstring,
    }
    parse.get(tool, str)(cleaned)


def test_a_reference_stays_only_with_its_variable():
    line = b"//npm.example/:_authToken=${NPM_TOKEN}\n"
    assert (without_secrets(line, {"NPM_TOKEN"}), without_secrets(line)) == (line, b"")


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("ab =:[]{}\"'\\\n\t#<>/@$é"))
@pytest.mark.slow
def test_any_text_is_taken(text):
    cleaned = without_secrets(text.encode())
    assert cleaned == text.encode() or "@" in text
