"""Edits YAML as text, so that everything but the edit stays as it was typed."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, cast

import yaml

from handbell.cli.yaml_nodes import Node

_LINE_END = re.compile(r"\r\n?|\n|\Z")
_INDENT = re.compile(r"(?<=[\r\n])( +)\S")
_ALIAS = re.compile(r"\s*:\s*\*[^\s,\]}]+")
_WHOLE_FLAG = re.compile(r"""--[\w-]+ ('[^']*'|"[^"]*"|[^\s'"]+)""")
_COMMENT = re.compile(r"(?<!\S)#[^\r\n]*")


class Splice(NamedTuple):
    start: int
    end: int
    text: str = ""


def spliced(text: str, splices: Iterable[Splice]) -> str:
    """Steps that share an anchor ask for the same splice, which is made once."""
    parts, position = [], 0
    for splice in sorted(set(splices)):
        parts += [text[position : splice.start], splice.text]
        position = max(position, splice.end)
    return "".join([*parts, text[position:]])


def replace_text(value: Node, text: str) -> Splice:
    """Keeps the scalar's quotes and anchor. An alias is changed where its anchor is."""
    start, end = _span(value.node)
    return Splice(start, end, value.document.text[start:end].replace(value.text.strip(), text))


def rename(entry: Node, name: str) -> Splice:
    start, end = _span(entry.key)
    return Splice(start, end, re.sub(r"[\w-]+", name, entry.document.text[start:end]))


class Entries:
    """Adds to and removes from one mapping, in its own style."""

    def __init__(self, mapping: Node) -> None:
        self._mapping = mapping
        self._text = mapping.document.text
        self._is_flow = bool(cast(yaml.MappingNode, mapping.node).flow_style)
        self._newline = cast(re.Match[str], _LINE_END.search(self._text, _span(mapping.node)[0]))[0] or "\n"

    def insert(self, before: Node, values: Mapping[str, str]) -> Splice:
        start = _span(before.key)[0]
        if self._is_flow:
            return Splice(start, start, f"{_flow(values)}, ")
        line = self._line_start(start)
        return Splice(line, line, self._lines(_block(values), self._text[line:start]))

    def replace(self, entry: Node, values: Mapping[str, str]) -> Splice:
        """With no values, removes an entry of a block mapping. Its comments stay, on lines of their own."""
        start, end = _span(entry.key)[0], self._value_end(entry)
        if self._is_flow:
            return Splice(start, end, _flow(values))
        lines = self._lines([*self._comments(entry), *_block(values)], self._indent(entry))
        return Splice(self._line_start(start), self._line_end(entry), lines)

    def merge(self, entries: Sequence[Node], values: Mapping[str, str]) -> Iterator[Splice]:
        """Writes the values where the last entry is. The comments on the others, and right above them, move there."""
        *others, last = entries
        if self._is_flow:
            yield self.replace(last, values)
            yield from self.remove(others)
            return
        comments = []
        for entry in entries:
            start, above = self._comments_above(entry)
            comments += [*above, *self._comments(entry)]
            lines = [*comments, *_block(values)] if entry is last else []
            yield Splice(start, self._line_end(entry), self._lines(lines, self._indent(entry)))

    def remove(self, entries: Sequence[Node]) -> Iterator[Splice]:
        kept = [entry for entry in self._mapping.entries.values() if entry not in entries]
        for entry in entries:
            start, end, text = self.replace(entry, {})
            if self._is_flow and (not kept or start < _span(kept[-1].key)[0]):
                end = cast(re.Match[str], re.compile(r"(\s*,(\s*+(?!#))?)?").match(self._text, end)).end()
            elif self._is_flow and (before := self._text[:start].rstrip()).endswith(","):
                start = len(before) - 1
            yield Splice(start, end, text)

    def prepend(self, entry: Node, name: str, text: str) -> Splice:
        """Puts lines before those that a value has. One that is no block becomes one."""
        start, end = _span(entry.node)
        first_line = _INDENT.search(self._text, start, end)
        survives_folding = all(_WHOLE_FLAG.fullmatch(line) for line in text.split("\n"))
        is_block = entry.style == "|" or (entry.style == ">" and survives_folding)
        if is_block and first_line and not _alias(entry):
            return Splice(first_line.start(), first_line.start(), self._lines(text.split("\n"), first_line[1]))
        return self.replace(entry, {name: f"{text}\n{entry.text}".strip()})

    def _comments(self, entry: Node) -> list[str]:
        """Those between the key and the value's own text, and after the value."""
        key_end, start = _span(entry.key)[1], _span(entry.node)[0]
        if entry.style in ("|", ">"):
            start = cast(re.Match[str], _LINE_END.search(self._text, start)).start()
        before = "" if _alias(entry) else self._text[key_end:start]
        return _COMMENT.findall(f"{before}\n{self._text[self._value_end(entry) : self._line_end(entry)]}")

    def _comments_above(self, entry: Node) -> tuple[int, list[str]]:
        """Where they start, and their text."""
        start = end = self._line_start(_span(entry.key)[0])
        while start:
            previous = self._line_start(start - len(self._newline))
            if not self._text.startswith(f"{self._indent(entry)}#", previous, start):
                break
            start = previous
        return start, _COMMENT.findall(self._text, start, end)

    def _indent(self, entry: Node) -> str:
        start = _span(entry.key)[0]
        return self._text[self._line_start(start) : start]

    def _line_end(self, entry: Node) -> int:
        return cast(re.Match[str], _LINE_END.search(self._text, self._value_end(entry))).end()

    def _value_end(self, entry: Node) -> int:
        if alias := _alias(entry):
            return alias.end()
        start, end = _span(entry.node)
        return start + len(self._text[start:end].rstrip())  # the empty lines after a block are layout

    def _line_start(self, position: int) -> int:
        return max(self._text.rfind(line_end, 0, position) for line_end in "\r\n") + 1

    def _lines(self, lines: Iterable[str], indent: str) -> str:
        return "".join((indent + line if line else "") + self._newline for line in lines)


def _span(node: yaml.Node | None) -> tuple[int, int]:
    assert node is not None
    return node.start_mark.index, node.end_mark.index


def _flow(values: Mapping[str, str]) -> str:
    scalars = {name: text if text == "true" else json.dumps(text, ensure_ascii=False) for name, text in values.items()}
    return ", ".join(f"{name}: {scalar}" for name, scalar in scalars.items())


def _alias(entry: Node) -> re.Match[str] | None:
    return _ALIAS.match(entry.document.text, _span(entry.key)[1])


def _block(values: Mapping[str, str]) -> Iterator[str]:
    for name, text in values.items():
        if text == "true":
            yield f"{name}: true"
        else:
            yield f"{name}: |"
            yield from (line and f"  {line}" for line in text.split("\n"))
