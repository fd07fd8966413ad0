"""Run the README's session for real, and draw it as an animated SVG: `python docs/recording.py`.

It needs `casel`, and a `python` with pytest, on PATH. Only the pace of the typing is made up.
"""

import os
import subprocess
import tempfile
import textwrap
from html import escape
from pathlib import Path

PICTURE = Path(__file__).with_suffix(".svg")
FILES = {
    ".gitignore": "__pycache__/\n",
    "calc.py": "def mean(xs):\n    return sum(xs) / len(xs)\n",
    "test_whole.py": "import calc\n\ndef test_mean():\n    assert calc.mean([1, 3]) == 2\n",
    "test_half.py": "import calc\n\ndef test_mean():\n    assert calc.mean([1, 2]) == 1.5\n",
}
SET_UP = """
git config --global user.name Dev && git config --global user.email dev@example.com
git init -qb main && casel init --no-proof && git add -A && git commit -qm Start
echo 'Ask about rounding before the release.' > notes.md
"""
TYPED = (
    "casel exec -c 'git clean -fdq'  # an agent tidies up",
    "casel exec -c 'git rm -q test_half.py'  # and drops a test",
    "casel gate",
    "casel undo",
    "casel gate",
)
PROMPT = "$ "
COLUMNS = 104
CELL, LINE, MARGIN = 8, 19, 14  # in pixels
SECONDS_TO_TYPE, SECONDS_TO_READ, SECONDS_AT_END = 1.0, 2.5, 12.0
COLOURS = {"casel: held": "#f0b72f", "gate: review": "#f0b72f", "gate: pass": "#56d364"}
# The loop starts at its last frame, which is also what shows without animation.
STYLE = """
text { font: 13px ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace; fill: #aab4bf }
text { white-space: pre } .typed { fill: #fff }
@media (prefers-reduced-motion) { text { animation: none !important } }
"""


def record(folder: Path) -> list[str]:
    """The lines of the session, from a new project and a new home under `folder`."""
    project, home = folder / "calc", folder / "home"
    for made in (project, home):
        made.mkdir()
    for name, text in FILES.items():
        (project / name).write_text(text)
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "CASEL_RESIDENT": "0", "LANG": "C.UTF-8"}
    shell = {"cwd": project, "env": env, "text": True, "input": "", "stdout": subprocess.PIPE}
    subprocess.run(["bash", "-ec", SET_UP], check=True, **shell)
    lines = []
    for command in TYPED:
        done = subprocess.run(["bash", "-c", command], stderr=subprocess.STDOUT, **shell)
        lines += [PROMPT + command, *done.stdout.splitlines()]
    return lines


def draw(lines: list[str]) -> str:
    rows = [row for line in lines for row in textwrap.wrap(line, COLUMNS) or [""]]
    spans, now = [], -SECONDS_TO_READ
    for row in rows:
        if row.startswith(PROMPT):
            now += SECONDS_TO_READ + SECONDS_TO_TYPE
            spans.append((now - SECONDS_TO_TYPE, now - 0.2))
        else:
            spans.append((now, now + 0.01))
    total = now + SECONDS_AT_END
    width, height = COLUMNS * CELL + 2 * MARGIN, len(rows) * LINE + 2 * MARGIN
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" xml:space="preserve">',
        f"<style>{STYLE}",
    ]
    for number, (start, end) in enumerate(spans):
        hidden = f"0%, {start / total:.2%} {{ clip-path: inset(0 100% 0 0) }}"
        shown = f"{end / total:.2%}, 100% {{ clip-path: inset(0) }}"
        parts.append(f"@keyframes row{number} {{ {hidden} {shown} }}")
    parts += ["</style>", '<rect width="100%" height="100%" rx="8" fill="#151b23"/>']
    for number, row in enumerate(rows):
        style = f"animation: row{number} {total}s steps({len(row) or 1}) -{now + 1}s infinite"
        style += "".join(f"; fill: {fill}" for key, fill in COLOURS.items() if row.startswith(key))
        kind = ' class="typed"' if row.startswith(PROMPT) else ""
        place = f'x="{MARGIN}" y="{MARGIN + (number + 1) * LINE - 5}"'
        parts.append(f'<text {place}{kind} style="{style}">{escape(row)}</text>')
    return "\n".join([*parts, "</svg>\n"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        PICTURE.write_text(draw(record(Path(scratch))))
