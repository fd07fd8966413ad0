# Install casel from these very files, apart from the project's environment. Needs PYTHON.
# The actions source this, and read `home` afterwards.
home=$(mktemp -d "$RUNNER_TEMP/casel.XXXXXX")
# pip builds in place, and the action may lie inside the tree that is judged.
cp -R "$(dirname "${BASH_SOURCE[0]}")/../." "$home/source"
"$PYTHON" -I -m venv "$home/venv"
"$home/venv/bin/pip" install --quiet --disable-pip-version-check "$home/source"
mkdir "$home/bin"
ln -s "$home/venv/bin/casel" "$home/bin/casel"
echo "$home/bin" >> "$GITHUB_PATH"
