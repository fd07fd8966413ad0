"""The names and literal values at the leaves of tree-sitter's trees."""

import codecs
import warnings

from tree_sitter import Node as Tree

from casel.gates.source.nodes import Scalar

NAMES = {
    *("identifier", "property_identifier", "field_identifier", "type_identifier", "this", "self"),
    *("package_identifier", "shorthand_property_identifier", "private_property_identifier"),
    *("shorthand_property_identifier_pattern", "blank_identifier", "import", "super", "crate"),
}
_WORDS: dict[str, Scalar] = {"true": True, "false": False}
_CONSTANTS = ("true", "false", "boolean_literal", "null", "null_literal", "undefined", "nil")
_NUMBERS = (
    *("number", "int_literal", "integer_literal", "float_literal", "negative_literal"),
    *("decimal_integer_literal", "decimal_floating_point_literal"),
)
_CHARACTERS = ("rune_literal", "char_literal", "character_literal")
_STRINGS = ("string", "string_literal", "interpreted_string_literal", "raw_string_literal")
_LITERALS = {*_CONSTANTS, *_NUMBERS, *_CHARACTERS, *_STRINGS}
_SUFFIXES = [f"{sign}{size}" for sign in "iuf" for size in (8, 16, 32, 64, 128, "size")]


def text_of(tree: Tree | None) -> str:
    return (tree.text or b"").decode(errors="replace") if tree else ""


def is_literal(tree: Tree) -> bool:
    if tree.type == "template_string":
        return all(part.type != "template_substitution" for part in tree.named_children)
    return tree.type in _LITERALS and tree.is_named


def value_of(tree: Tree) -> Scalar:
    if tree.type in _CONSTANTS:
        return _WORDS.get(text_of(tree))
    if tree.type in _NUMBERS:
        return _number(text_of(tree))
    if tree.type in _CHARACTERS:
        return _unescaped(text_of(tree).removeprefix("b")[1:-1])
    return "".join(
        _unescaped(text_of(part)) if part.type == "escape_sequence" else text_of(part)
        for part in tree.named_children
    )


def _number(text: str) -> Scalar:
    suffix = next((end for end in (*_SUFFIXES, "n") if text.endswith(end)), "")
    digits = text.removesuffix(suffix).replace("_", "")
    try:
        return int(digits, 0) if len(digits) < 1000 else text
    except ValueError:
        try:
            return float(digits)
        except ValueError:
            return text


def _unescaped(text: str) -> str:
    if not text.startswith("\\"):
        return text
    try:
        if text.startswith("\\u{"):
            return chr(int(text[3:-1], 16))
        with warnings.catch_warnings(action="ignore"):
            return codecs.decode(text, "unicode_escape")
    except (ValueError, OverflowError):
        return text
