"""What both pages are made with: the templates, and the escaping of all that goes into them."""

import base64
import hashlib
from collections.abc import Callable, Iterator, Mapping
from itertools import groupby
from typing import Any

import jinja2
from markupsafe import Markup, escape

from casel.agents.report.titles import title
from casel.harness.messages import next_step, status_text
from casel.harness.text import count, one_line, printable


def render(template: str, filters: Mapping[str, Callable[..., Any]], **values: object) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(
        coloured=_coloured,
        counted=count,
        next_step=next_step,
        one_line=one_line,
        status_text=status_text,
        title_of=title,
        **filters,
    )
    script = templates.get_template("filters.js.j2").render()
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = templates.get_template(template)
    return page.render(script=Markup(script), script_hash=digest, **values)


def kinds_of_lines(diff: str) -> Iterator[tuple[str, str]]:
    """Each line, after "added", "removed", "path", "hunk" or nothing."""
    lines = diff.split("\n")
    names = {
        number + offset
        for number, line in enumerate(lines[:-1])
        if line.startswith("--- ") and lines[number + 1].startswith("+++ ")
        for offset in (0, 1)
    }
    kinds = {"+": "added", "-": "removed", "@": "hunk"}
    for number, line in enumerate(lines):
        yield "path" if number in names else kinds.get(line[:1], ""), line


def _coloured(diff: str) -> Markup:
    """One element for each run of like lines: a browser's time goes by their number."""
    parts = []
    for kind, run in groupby(kinds_of_lines(diff), key=lambda pair: pair[0]):
        text = _visible("\n".join(line for _, line in run))
        parts.append(Markup('<span class="{}">{}</span>').format(kind, text) if kind else text)
    return Markup("\n").join(parts)


def _visible(value: object) -> Markup:
    """Control characters and direction marks could make one command read like another."""
    return value if isinstance(value, Markup) else escape(printable(str(value)))
