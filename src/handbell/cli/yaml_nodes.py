"""Reads a YAML file as GitHub does, and keeps the place of each value."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import yaml

from handbell.cli.diagnostics import finding
from handbell.domain.errors import Problem

MAX_WORKFLOW_BYTES = 1_000_000
_COMMENT = re.compile(r"[ \t]+#[^\r\n]*")


class WorkflowError(Problem):
    """A file that GitHub would not accept either."""

    def __init__(self, file: Path, line: int, name: str, /, **values: object) -> None:
        self.diagnostic = finding(name, **values).at(file, line)
        super().__init__(f"{file}:{line}: {self.diagnostic.cause}", self.diagnostic.remedy)


@dataclass(frozen=True)
class Value:
    """A scalar as the text that an action would get, its expressions not yet filled in."""

    text: str
    line: int  # of its key
    is_block: bool = False  # written with `|`, so that its lines are the file's

    def line_of(self, part: str) -> int:
        found = self.is_block and part and part in self.text
        return self.line + 1 + self.text.count("\n", 0, self.text.index(part)) if found else self.line


@dataclass(frozen=True)
class Document:
    file: Path
    text: str  # with its own line ends
    has_bom: bool = False

    @classmethod
    def read(cls, file: Path) -> "Document":
        try:
            if file.stat().st_size > MAX_WORKFLOW_BYTES:
                raise WorkflowError(file, 1, "file_too_large", limit=MAX_WORKFLOW_BYTES)
            content = file.read_bytes()
            return cls(file, content.decode("utf-8-sig"), content.startswith(codecs.BOM_UTF8))
        except OSError as error:
            raise Problem(f"{file} cannot be read: {error.strerror}.", "Give the path of a workflow file.") from error
        except UnicodeDecodeError as error:
            raise WorkflowError(file, 1, "not_utf8") from error

    def write(self) -> None:
        self.file.write_bytes(self.text.encode("utf-8-sig" if self.has_bom else "utf-8"))

    def parse(self) -> "Node":
        try:
            return Node(self, yaml.compose(self.text, yaml.CBaseLoader), 1)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise WorkflowError(self.file, line, "not_yaml", problem=error.problem) from error
        except yaml.YAMLError as error:
            raise WorkflowError(self.file, 1, "not_utf8") from error


class Node:
    """A YAML node that knows its line. PyYAML's own values follow YAML 1.1, in which `on` is a boolean."""

    def __init__(self, document: Document, node: yaml.Node | None, line: int, key: yaml.Node | None = None) -> None:
        self.document, self.node, self.line, self.key = document, node, line, key

    def __getitem__(self, key: str) -> "Node":
        return self.entries.get(key) or Node(self.document, None, self.line)

    @cached_property
    def entries(self) -> dict[str, "Node"]:
        entries = {}
        for key, value in self.node.value if isinstance(self.node, yaml.MappingNode) else ():
            name, line = str(key.value), key.start_mark.line + 1
            if name in entries:
                raise WorkflowError(self.document.file, line, "repeated_key", name=name)
            entries[name] = Node(self.document, value, line, key)
        return entries

    @property
    def items(self) -> list["Node"]:
        """A list's items, or a lone scalar."""
        if isinstance(self.node, yaml.SequenceNode):
            return [Node(self.document, item, item.start_mark.line + 1) for item in self.node.value]
        return [self] if isinstance(self.node, yaml.ScalarNode) and self.text else []

    @property
    def text(self) -> str:
        if self.node is None:
            return ""
        if not isinstance(self.node, yaml.ScalarNode):
            raise WorkflowError(self.document.file, self.line, "not_text")
        text: str = self.node.value
        if self.node.style:
            return text
        if text in ("True", "TRUE", "False", "FALSE"):
            return text.lower()
        return "" if text in ("~", "null", "Null", "NULL") else text

    @property
    def values(self) -> Iterator[tuple[str, Value]]:
        for name, entry in self.entries.items():
            yield name, Value(entry.text, entry.line, entry.style == "|")

    @property
    def style(self) -> str:
        """The quote or block indicator of a scalar."""
        return getattr(self.node, "style", "") or ""

    @property
    def comment(self) -> re.Match[str] | None:
        """The comment that ends a plain or quoted scalar's line, with the space before it."""
        if self.node is None or self.style in ("|", ">"):
            return None
        return _COMMENT.match(self.document.text, self.node.end_mark.index)
