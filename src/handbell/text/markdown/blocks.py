"""The blocks of a Markdown source with their offsets, which markdown-it's own tokens do not keep."""

import re
from dataclasses import dataclass, field

from markdown_it import MarkdownIt, rules_block
from markdown_it.common.utils import normalizeReference
from markdown_it.parser_block import RuleFuncBlockType
from markdown_it.rules_block import StateBlock

MAX_DEPTH = 128  # a quote is one level and a list two
STEPS_PER_CHARACTER = 2  # ordinary text takes a tenth of a step; some nestings would take thousands
_SPARE_STEPS = 5_000

FOOTNOTE = re.compile(r"\[\^([^\]\s]{1,999})\]")
_FOOTNOTE_OPENING = re.compile(FOOTNOTE.pattern + r":[ \t]*")


@dataclass(frozen=True, slots=True)
class Block:
    kind: str  # the name of markdown-it's rule
    lines: list[tuple[int, int]]  # without indentation and the marks of enclosing quotes and lists

    @property
    def start(self) -> int:
        return self.lines[0][0]

    @property
    def end(self) -> int:
        return self.lines[-1][1]


@dataclass
class Document:
    blocks: list[Block] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)  # the address that each label is defined as
    unread_from: int | None = None  # set if the source is too deep or too costly to parse from here on


@dataclass
class _Progress:
    steps_left: int
    blocks: list[Block] = field(default_factory=list)
    outermost_start: int = 0


class _TooTangled(Exception):
    pass


def parse_blocks(source: str) -> Document:
    """`source` has Unix line ends."""
    progress = _Progress(_SPARE_STEPS + STEPS_PER_CHARACTER * len(source))
    references: dict[str, dict[str, str]] = {}
    unread_from = None
    try:
        _PARSER.block.parse(source, _PARSER, {"progress": progress, "references": references}, [])
    except _TooTangled:
        unread_from = progress.outermost_start
    blocks = [block for block in progress.blocks if unread_from is None or block.start < unread_from]
    return Document(blocks, {label: link["href"] for label, link in references.items()}, unread_from)


def footnote_label(source: str, position: int) -> str | None:
    match = FOOTNOTE.match(source, position)
    return normalizeReference(match[1]) if match else None


def _meter(state: StateBlock, line: int, _end: int, silent: bool) -> bool:
    """A rule that matches nothing. It is tried before all others, and stops the parser at the limits."""
    progress: _Progress = state.env["progress"]
    if state.level == 0 and not silent:
        progress.outermost_start = state.bMarks[line]
    progress.steps_left -= 1
    if state.level > MAX_DEPTH or progress.steps_left < len(state.tokens) // 3:
        raise _TooTangled
    return False


def _footnote(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """GitHub's `[^label]: text`, which goes on for as long as lines are indented."""
    opening = _FOOTNOTE_OPENING.match(state.src, state.bMarks[line] + state.tShift[line], state.eMarks[line])
    if not opening or state.is_code_block(line):
        return False
    if not silent:
        saved = state.bMarks[line], state.tShift[line], state.sCount[line]
        state.push("footnote_open", "", 1)
        state.blkIndent += 4
        state.bMarks[line], state.tShift[line], state.sCount[line] = opening.end(), 0, state.blkIndent
        state.md.block.tokenize(state, line, end)
        state.bMarks[line], state.tShift[line], state.sCount[line] = saved
        state.blkIndent -= 4
        state.push("footnote_close", "", -1)
    return True


def _recorded(kind: str, rule: RuleFuncBlockType) -> RuleFuncBlockType:
    def record(state: StateBlock, first: int, end: int, silent: bool) -> bool:
        matched = rule(state, first, end, silent)
        if matched and not silent:
            lines = [(state.bMarks[n] + state.tShift[n], state.eMarks[n]) for n in range(first, state.line)]
            state.env["progress"].blocks.append(Block(kind, lines))
        return matched

    return record


class _Parser(MarkdownIt):
    def __init__(self) -> None:
        super().__init__("commonmark", {"maxNesting": 2 * MAX_DEPTH})
        self.enable("table")
        anything = ["paragraph", "reference", "blockquote", "list"]
        ruler = self.block.ruler
        ruler.before("table", "meter", _meter, {"alt": anything})
        ruler.before("reference", "footnote", _footnote)
        for kind, rule, interrupts in (
            ("table", rules_block.table, ["paragraph", "reference"]),
            ("code", rules_block.code, []),
            ("fence", rules_block.fence, anything),
            ("blockquote", rules_block.blockquote, anything),
            ("footnote", _footnote, anything),
            ("reference", rules_block.reference, []),
            ("html_block", rules_block.html_block, ["paragraph", "reference", "blockquote"]),
            ("heading", rules_block.heading, ["paragraph", "reference", "blockquote"]),
            ("lheading", rules_block.lheading, []),
            ("paragraph", rules_block.paragraph, []),
        ):
            ruler.at(kind, _recorded(kind, rule), {"alt": interrupts})

    def validateLink(self, url: str) -> bool:
        """GitHub hides a definition whatever its scheme."""
        return True


_PARSER = _Parser()
