"""JSON that a workflow gives either inline or as the path of a file."""

import json
from collections.abc import Callable
from typing import Any

from handbell.domain.errors import Problem

Read = Callable[[str], str]  # a path as the workflow wrote it, to the file's text
Pairs = Callable[[list[tuple[str, Any]]], dict[str, Any]]  # makes each object of a document


def read_file(path: str, read: Read, origin: str) -> str:
    try:
        return read(path)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise Problem(
            f"{origin} names the file `{path}`, which cannot be read ({reason}).",
            "Check the path, and that an earlier step checks the file out or writes it as UTF-8.",
        ) from error


def load_object(source: str, read: Read, origin: str, pairs: Pairs = dict) -> dict[str, Any]:
    source = source.strip()
    if source.startswith(("{", "[")):
        return parse_object(source, origin, pairs)
    return parse_object(read_file(source, read, origin), f"The file `{source}` from {origin}", pairs)


def parse_object(text: str, origin: str, pairs: Pairs = dict) -> dict[str, Any]:
    try:
        value = json.loads(text.removeprefix("\ufeff").rstrip() or "{}", object_pairs_hook=pairs)
    except (ValueError, RecursionError) as error:
        raise Problem(
            f"{origin} is not valid JSON ({error}).", "Look for a trailing comma, a comment or a lost quote."
        ) from error
    if not isinstance(value, dict):
        raise Problem(f"{origin} is not a JSON object.", 'Write it as `{"name": value}`.')
    return value
