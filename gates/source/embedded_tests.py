"""Tests inside the product's files: examples in documentation, and Rust's test modules."""

import doctest

from tree_sitter import Node as Tree

from casel.gates.source.files import Source
from casel.gates.source.parsing import COMMENTS, parse
from casel.gates.source.tokens import text_of


def examples(source: Source) -> set[str]:
    """Each is the same before and after a formatter has run."""
    if source.language == "rust":
        lines = [c.text[3:] for c in source.comments if c.text.startswith(("///", "//!"))]
        found = "\n".join(lines).split("```")[1::2]
    else:
        texts = [docstring.text for docstring in source.docstrings]
        if not source.language or source.problem:
            texts = [source.text.replace("```", "\n")]
        found = [example for text in texts for example in _doctests(text)]
    return {"".join(text.replace("'", '"').split()) for text in found}


def _doctests(text: str) -> list[str]:
    try:
        parsed = doctest.DocTestParser().get_examples(text)
    except ValueError:  # doctest would not run it either; any edit to it counts
        return [text]
    return [example.source + example.want for example in parsed]


def split_rust(text: str) -> tuple[str, str]:
    """A file's code, and its `#[cfg(test)]` modules."""
    parsed = parse("a.rs", text)
    if not parsed or not isinstance(parsed.tree, Tree):
        return text, ""
    code, tests, done = [], [], 0
    attributes: list[Tree] = []
    for item in parsed.tree.named_children:
        if item.type == "attribute_item":
            attributes.append(item)
        elif item.type not in COMMENTS:
            marks = ["".join(text_of(mark).split()) for mark in attributes]
            if item.type == "mod_item" and "#[cfg(test)]" in marks:
                code.append(parsed.data[done : attributes[0].start_byte])
                tests.append(parsed.data[attributes[0].start_byte : item.end_byte] + b"\n")
                done = item.end_byte
            attributes = []
    rest, modules = b"".join([*code, parsed.data[done:]]), b"".join(tests)
    return rest.decode(errors="surrogateescape"), modules.decode(errors="surrogateescape")
