"""The blocks of a Markdown source with their offsets, read line by line as the CommonMark specification describes."""

import re
from dataclasses import dataclass, field
from typing import Literal

from handbell.text.markdown.syntax import FOOTNOTE, html_block_end, mask_outside, read_definitions

MAX_DEPTH = 64  # of quotes, list items and footnotes
MAX_CELLS = 2**19  # GitHub ends a table that has more

_HEADING = re.compile(r"#{1,6}(?![^ \t])")
_FENCE = re.compile(r"(?>`{3,})(?!.*`)|~{3,}")
_UNDERLINE = re.compile(r"(?:=+|-+)[ \t]*")
_RULE = re.compile(r"([-*_])(?:[ \t]*+\1){2,}[ \t]*")
_FOOTNOTE_MARK = re.compile(rf"{FOOTNOTE.pattern}:[ \t]*")
_ITEM_MARK = re.compile(r"(?:[-+*]|[0-9]{1,9}[.)])(?![^ \t])")
_INTERRUPTING_ITEM = re.compile(r"(?:[-+*]|0*1[.)])[ \t]++.")
_DELIMITER_ROW = re.compile(r"\|?(?>(?:[ \t]*+:?-++:?[ \t]*+(?:\||\Z))+)[ \t]*")

Container = Literal["document", "quote", "item", "footnote"]
Leaf = Literal["paragraph", "heading", "table", "fence", "code", "html", "rule", "definitions"]


@dataclass(slots=True)
class Block:
    kind: Container | Leaf
    # Without indentation and the marks of enclosing blocks. A container has only its start and its end.
    lines: list[tuple[int, int]]
    children: list["Block"] = field(default_factory=list)
    indent: int = 0  # that a line needs to stay in a list item or footnote
    closing: str = ""  # the pattern of the line that ends a fence or an HTML block
    columns: int = 0  # of a table, or of the first delimiter row in a paragraph: no later one can start a table

    @property
    def start(self) -> int:
        return self.lines[0][0]

    @property
    def end(self) -> int:
        return self.lines[-1][1]


class _Line:
    """What is left of a line after the marks that were taken from it."""

    def __init__(self, text: str, end: int) -> None:
        self.text, self.end, self.is_empty, self._column = text, end, not text, 0
        self.take(0)

    def take(self, length: int) -> None:
        """Takes a mark and the white space after it, whose width becomes `indent`."""
        rest = self.text[length:].lstrip(" \t")
        mark_end = self._column + length
        self._column = len((" " * mark_end + self.text[length : len(self.text) - len(rest)]).expandtabs(4))
        self.text, self.start, self.indent = rest, self.end - len(rest), self._column - mark_end

    def take_quote_mark(self) -> bool:
        if is_quote := self.indent < 4 and self.text.startswith(">"):
            self.take(1)
            self.indent = max(self.indent - 1, 0)
        return is_quote

    def continues(self, container: Block) -> bool:
        if container.kind == "quote":
            return self.take_quote_mark()
        if self.indent >= container.indent:
            self.indent -= container.indent
            return True
        return self.is_empty if container.kind == "footnote" else not self.text and bool(container.children)


class Document:
    """Parses a source that has Unix line ends."""

    def __init__(self, source: str) -> None:
        self.blocks: list[Block] = []  # outer before inner
        self.links: dict[str, str] = {}  # the address of each defined label, as it is written inline
        self.unparsed_from = len(source)  # earlier if the source is past the limits
        self._source = source
        self._containers = [Block("document", [])]  # those that are open
        self._leaf: Block | None = None  # the open block that takes text
        self._end = 0  # of the last line that is not blank
        for match in re.finditer(r"(?m)^(?!\Z).*", source):
            self._read(_Line(match[0], match.end()))
            self._end = match.end() if match[0].strip(" \t") else self._end
            cells = self._leaf.columns * len(self._leaf.lines) if self._leaf and self._leaf.kind == "table" else 0
            if len(self._containers) > MAX_DEPTH or cells > MAX_CELLS:
                self.unparsed_from = self._containers[0].children[-1].start
                break
        self._close(1)
        self.is_whole = self.unparsed_from == len(source)
        self.blocks = [block for block in self.blocks if block.lines and block.start < self.unparsed_from]

    def _read(self, line: _Line) -> None:
        depth = 0
        while depth < len(self._containers) and line.continues(self._containers[depth]):
            depth += 1
        if depth == len(self._containers) and self._leaf and self._continue_verbatim(self._leaf, line):
            return
        while depth <= MAX_DEPTH and self._open_container(line, depth):
            depth += 1
        if not line.text:
            self._close(depth)
        elif line.indent >= 4 or not self._open_leaf(line, depth):
            self._add_text(line, depth)

    def _continue_verbatim(self, leaf: Block, line: _Line) -> bool:
        """Adds the line to a fence or an HTML block, in which no other block can start."""
        if leaf.kind not in ("fence", "html"):
            return False
        leaf.lines.append((line.start, line.end))
        if (leaf.kind == "html" or line.indent < 4) and re.search(leaf.closing, line.text):
            self._leaf = None
        return True

    def _open_container(self, line: _Line, depth: int) -> bool:
        start, indent = line.start, line.indent
        if indent >= 4 or _RULE.fullmatch(line.text):
            return False
        if line.take_quote_mark():
            container = Block("quote", [(start, start)])
        elif mark := _FOOTNOTE_MARK.match(line.text):
            line.take(mark.end())
            container = Block("footnote", [(start, start)], indent=4)
        elif (mark := _ITEM_MARK.match(line.text)) and (
            not self._paragraph(depth) or _INTERRUPTING_ITEM.match(line.text)
        ):
            line.take(mark.end())
            gap = line.indent if line.text and line.indent <= 4 else 1
            line.indent -= gap
            container = Block("item", [(start, start)], indent=indent + mark.end() + gap)
        else:
            return False
        self._containers.append(self._add(container, depth))
        return True

    def _open_leaf(self, line: _Line, depth: int) -> bool:
        paragraph, lines = self._paragraph(depth), [(line.start, line.end)]
        if _HEADING.match(line.text):
            self._add(Block("heading", lines), depth)
        elif fence := _FENCE.match(line.text):
            self._leaf = self._add(Block("fence", lines, closing=rf"^{fence[0]}+[ \t]*$"), depth)
        elif closing := html_block_end(line.text, in_paragraph=bool(paragraph)):
            self._leaf = self._add(Block("html", []), depth)
            self._leaf.closing = closing
            self._continue_verbatim(self._leaf, line)
        elif paragraph and _UNDERLINE.fullmatch(line.text):
            self._take_definitions(paragraph)
            if not paragraph.lines:  # with no text to underline, the line is text itself
                return False
            self._leaf = None
        elif _RULE.fullmatch(line.text):
            self._add(Block("rule", lines), depth)
        elif paragraph and not paragraph.columns and _DELIMITER_ROW.fullmatch(line.text):
            paragraph.columns = _cell_count(line.text)
            if paragraph.columns != _cell_count(self._source[slice(*paragraph.lines[-1])]):
                return False
            self._leaf = None  # without a look for definitions, which GitHub then shows as text
            self._leaf = self._add(Block("table", [paragraph.lines.pop(), *lines], columns=paragraph.columns), depth)
        else:
            return False
        return True

    def _add_text(self, line: _Line, depth: int) -> None:
        leaf, is_lazy = self._leaf, depth < len(self._containers)
        if leaf and leaf.kind == "paragraph":  # a lazy line, which lacks the marks of its containers, stays indented
            leaf.lines.append((line.start - (is_lazy and line.indent > 0), line.end))
        elif leaf and leaf.kind == "table" and not is_lazy and line.indent < 4 and _cell_count(line.text):
            leaf.lines.append((line.start, line.end))
        else:
            self._leaf = self._add(Block("code" if line.indent >= 4 else "paragraph", [(line.start, line.end)]), depth)

    def _paragraph(self, depth: int) -> Block | None:
        """The paragraph that a new block at this depth would interrupt."""
        return self._leaf if self._leaf and self._leaf.kind == "paragraph" and depth == len(self._containers) else None

    def _add(self, block: Block, depth: int) -> Block:
        self._close(depth)
        siblings = self._containers[-1].children
        if siblings and block.kind == siblings[-1].kind == "html":  # a tag that one leaves open runs on into the next
            return siblings[-1]
        siblings.append(block)
        self.blocks.append(block)
        return block

    def _close(self, depth: int) -> None:
        """Closes the open leaf, and all but the outer `depth` containers."""
        if self._leaf and self._leaf.kind == "paragraph":
            self._take_definitions(self._leaf)
            if not self._leaf.lines:
                self._containers[-1].children.pop()
        self._leaf = None
        while len(self._containers) > depth:
            self._containers.pop().lines.append((self._end, self._end))

    def _take_definitions(self, paragraph: Block) -> None:
        start = paragraph.start
        end = start + read_definitions(mask_outside(self._source, paragraph.lines, "\n", start), self.links)
        if taken := [line for line in paragraph.lines if line[1] <= end]:
            self.blocks.append(Block("definitions", taken))
            del paragraph.lines[: len(taken)]


def _cell_count(row: str) -> int:
    row = row.rstrip(" \t").replace("\\|", "x").removeprefix("|")
    return row.removesuffix("|").count("|") + 1 if row else 0
