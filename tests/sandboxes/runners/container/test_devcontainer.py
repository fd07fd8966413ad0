import pytest

from casel.harness.workspace import Workspace
from casel.sandboxes.errors import UsageError
from casel.sandboxes.runners.container.devcontainer import image_of
from support import need_overlay, repository

FILE = ".devcontainer/devcontainer.json"
COMMENTED = """// "image": "first"
{
  "name": "a // b /* c \\" ,}", /* "image": "second",
  */
  "forwardPorts": [1, 2, /* more */ ],

  "image": "example.com:5000/team/dev:3.12", // the toolchain
}
"""


def written(root, content, name=FILE):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(root)


def test_comments_last_commas_and_encodings_change_nothing(tmp_path):
    for text in (COMMENTED, COMMENTED.replace("\n", "\r\n")):
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            root = written(tmp_path, text.encode(encoding))
            assert image_of(root) == "example.com:5000/team/dev:3.12"


def test_each_place_is_searched_and_variables_are_filled_in(tmp_path, monkeypatch):
    with pytest.raises(UsageError, match="needs an image"):
        image_of(str(tmp_path))
    root = written(
        tmp_path, '{"image": "a:${localEnv:TAG:1}"}', ".devcontainer/a/devcontainer.json"
    )
    assert image_of(root) == "a:1"
    monkeypatch.setenv("TAG", "2")
    assert image_of(root) == "a:2"
    with pytest.raises(UsageError, match="2 dev containers"):
        image_of(written(tmp_path, "{}", ".devcontainer/b/devcontainer.json"))
    assert image_of(written(tmp_path, '{"image": "top"}', ".devcontainer.json")) == "top"
    assert image_of(written(tmp_path, '{"image": "usual"}')) == "usual"


def test_what_names_no_image_says_why(tmp_path):
    for content, cause in {
        '{"build": {"dockerfile": "Dockerfile"}}': "builds its image",
        '{"dockerComposeFile": "c.yml", "service": "app"}': "Compose.*'app'",
        '{"image": 3}': "no `image`",
        '{"image": "a?b=../c"}': "no `image`",
        "[]": "not a JSON object",
        '/* one\ntwo */\n{"image" "a"}': "line 3",
        "[" * 200_000: "cannot be read",
        '"\\' * 200_000 + "/*" * 200_000: "cannot be read",
        " " * 2_000_000: "larger than",
    }.items():
        with pytest.raises(UsageError, match=cause):
            image_of(written(tmp_path, content))


def test_it_does_not_choose_the_backend_and_an_edit_to_it_is_held(tmp_path):
    need_overlay()
    workspace = Workspace.open(repository(tmp_path / "app", {FILE: '{"image": "one"}'}))
    outcome = workspace.execute(f"sed -i s/one/two/ {FILE}")
    assert (outcome.backend, outcome.status) == ("overlay", "pending")
