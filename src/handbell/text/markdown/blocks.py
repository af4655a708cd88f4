"""The blocks of a Markdown source with their offsets, which markdown-it's own tokens do not keep."""

import re
from dataclasses import dataclass, field
from functools import wraps
from types import SimpleNamespace

from markdown_it import MarkdownIt, helpers, rules_block
from markdown_it.parser_block import RuleFuncBlockType
from markdown_it.ruler import Ruler
from markdown_it.rules_block import StateBlock

from handbell.text.markdown import dialect

MAX_DEPTH = 128  # a quote is one level and a list two
STEPS_PER_CHARACTER = 2  # ordinary text takes a tenth of a step; some nestings would take thousands
_SPARE_STEPS = 5_000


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
class ParsedSource:
    blocks: list[Block] = field(default_factory=list)
    links: dict[str, str] = field(default_factory=dict)  # the address that each label is defined as
    unparsed_from: int | None = None  # set if the source is too deep or too costly to parse from here on


@dataclass
class _Progress:
    steps_left: int
    blocks: list[Block] = field(default_factory=list)
    outermost_start: int = 0


class _TooComplex(Exception):
    pass


def parse_blocks(source: str) -> ParsedSource:
    """`source` has Unix line ends."""
    progress = _Progress(_SPARE_STEPS + STEPS_PER_CHARACTER * len(source))
    references: dict[str, dict[str, str]] = {}
    unparsed_from = None
    try:
        _PARSER.block.parse(source, _PARSER, {"progress": progress, "references": references}, [])
    except _TooComplex:
        unparsed_from = progress.outermost_start
    blocks = [block for block in progress.blocks if unparsed_from is None or block.start < unparsed_from]
    return ParsedSource(blocks, {label: link["href"] for label, link in references.items()}, unparsed_from)


def _check_limits(state: StateBlock, line: int, _end: int, silent: bool) -> bool:
    """A rule that matches nothing. It is tried before all others, and stops the parser at the limits."""
    progress: _Progress = state.env["progress"]
    if state.level == 0 and not silent:
        progress.outermost_start = state.bMarks[line]
    progress.steps_left -= 1
    if state.level > MAX_DEPTH or progress.steps_left < len(state.tokens) // 3:
        raise _TooComplex
    return False


def _recorded(kind: str, rule: RuleFuncBlockType) -> RuleFuncBlockType:
    @wraps(rule)  # markdown-it looks for the rule named `code`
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
        self.helpers = SimpleNamespace(  # type: ignore[assignment]
            parseLinkDestination=dialect.parse_address, parseLinkTitle=helpers.parseLinkTitle
        )
        paragraph = _recorded("paragraph", rules_block.paragraph)
        underlined = _recorded("lheading", rules_block.lheading)
        definitions = dialect.opening_a_paragraph(_recorded("reference", rules_block.reference), underlined, paragraph)
        prose = ["paragraph", "reference"]
        anything = [*prose, "blockquote", "list"]
        self.block.ruler = Ruler()
        # Each rule with the blocks that it can interrupt, in GitHub's order: markdown-it would try tables first.
        for rule, interrupts in (
            (_check_limits, anything),
            (dialect.align_tabs, []),
            (_recorded("table", dialect.table_after_paragraph), []),
            (_recorded("code", rules_block.code), []),
            (_recorded("fence", rules_block.fence), anything),
            (_recorded("blockquote", rules_block.blockquote), anything),
            (rules_block.hr, anything),
            (rules_block.list_block, [*prose, "blockquote"]),
            (_recorded("footnote", dialect.footnote), anything),
            (_recorded("html_block", dialect.html_block), [*prose, "blockquote"]),
            (_recorded("heading", rules_block.heading), [*prose, "blockquote"]),
            (_recorded("table", dialect.table), prose),
            (definitions, []),
            (underlined, []),
            (paragraph, []),
        ):
            self.block.ruler.push(rule.__name__, rule, {"alt": interrupts})

    def normalizeLink(self, url: str) -> str:
        """Escapes only what would end an address that is written inline, in a table too."""
        return re.sub(r"[ \t\n<>|\\]", lambda character: f"%{ord(character[0]):02X}", url)

    def validateLink(self, url: str) -> bool:
        """GitHub hides a definition whatever its scheme."""
        return True


_PARSER = _Parser()
