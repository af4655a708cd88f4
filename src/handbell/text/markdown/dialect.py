"""Where GitHub's Markdown differs from markdown-it's. Each difference would otherwise be a place to hide text."""

import re
from dataclasses import dataclass

from markdown_it import rules_block
from markdown_it.common.html_re import close_tag, open_tag
from markdown_it.common.utils import normalizeReference, unescapeAll
from markdown_it.helpers import parseLinkDestination
from markdown_it.parser_block import RuleFuncBlockType
from markdown_it.rules_block import StateBlock
from markdown_it.rules_block.reference import getNextLine

_FOOTNOTE = re.compile(r"\[\^([^\]\s]{1,999})\]")
_FOOTNOTE_OPENING = re.compile(_FOOTNOTE.pattern + r":[ \t]*")
_LONE_TAG = re.compile(rf" {{0,3}}(?:{open_tag}|{close_tag})[ \t]*")
_ADDRESS_SYNTAX = re.compile(r"\\[\\()]|[() \t\n]|\Z")
_MAX_PARENTHESES = 32
_DELIMITER_ROW = re.compile(r"(?!-[ \t])\|?(?>(?:[ \t]*+:?-++:?[ \t]*+(?:\||\Z))+)[ \t]*")
_LOWER_CASE_DECLARATION = re.compile(r"<![a-z]")  # starts no HTML block on GitHub
_DOMAIN = re.compile(r"(?>(?:\\?[A-Za-z0-9_.-])*)")
_URL_REST = re.compile(r"[^ \t\n<]*")

BARE_URL_START = r"(?<![^ \t\n*_~(])www(?=\.)|(?<![A-Za-z])(?ai:https?|ftp)://(?=[^\W_])"


@dataclass(frozen=True)
class LinkDestination:
    """In the shape of markdown-it's own result."""

    ok: bool
    pos: int
    str: str


def parse_address(text: str, start: int, end: int) -> LinkDestination:
    """On GitHub white space always ends a link's address: after a backslash, or with a parenthesis open."""
    if text.startswith("<", start):
        bracketed = parseLinkDestination(text, start, end)
        return LinkDestination(bracketed.ok, bracketed.pos, bracketed.str)
    depth = 0
    for syntax in _ADDRESS_SYNTAX.finditer(text, start, end):
        depth += (syntax[0] == "(") - (syntax[0] == ")")
        if depth > _MAX_PARENTHESES:
            break
        if depth < 0 or not syntax[0].strip():
            return LinkDestination(syntax.start() > start, syntax.start(), unescapeAll(text[start : syntax.start()]))
    return LinkDestination(False, start, "")


def bare_url_end(text: str, start: re.Match[str]) -> int:
    """A URL runs up to white space or `<`, and no backtick, backslash or bracket in it counts as Markdown."""
    labels = text[start.end() : end_of(_DOMAIN, text, start.end())].split(".")
    is_link = len(labels) > 11 or "_" not in "".join(labels[-2:])  # cmark-gfm's test of a domain
    return end_of(_URL_REST, text, start.end()) if is_link else start.end()


def end_of(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return match.end() if match else position


def footnote_label(source: str, position: int) -> str | None:
    match = _FOOTNOTE.match(source, position)
    return normalizeReference(match[1]) if match else None


def footnote(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """`[^label]: text`, which goes on for as long as lines are indented."""
    opening = _FOOTNOTE_OPENING.match(state.src, state.bMarks[line] + state.tShift[line], state.eMarks[line])
    if not opening or state.is_code_block(line):
        return False
    if not silent:
        saved = state.bMarks[line], state.tShift[line], state.sCount[line]
        state.push("footnote_open", "", 1)
        state.blkIndent += 4
        state.bMarks[line], state.tShift[line], state.sCount[line] = opening.end(), 0, state.blkIndent
        state.bsCount[line] = _column(state, opening.end()) - state.blkIndent
        state.md.block.tokenize(state, line, end)
        state.bMarks[line], state.tShift[line], state.sCount[line] = saved
        state.blkIndent -= 4
        state.push("footnote_close", "", -1)
    return True


def html_block(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """A tag alone on its line is no lazy continuation: it ends the quote, list item or table above it."""
    if _LOWER_CASE_DECLARATION.match(_line(state, line)):
        return False
    outside = state.parentType in ("blockquote", "table") or 0 <= state.sCount[line] < state.blkIndent
    if silent and outside and _LONE_TAG.fullmatch(state.src, state.bMarks[line], state.eMarks[line]):
        return True
    return rules_block.html_block(state, line, end, silent)


def align_tabs(state: StateBlock, first: int, end: int, silent: bool) -> bool:
    """A rule that matches nothing. In a nested quote markdown-it forgets the outer marks when it measures a tab."""
    if state.level > 1 and not silent and state.tokens[-1].type == "blockquote_open":
        for line in range(first, end):
            start = state.bMarks[line]
            state.bsCount[line] = _column(state, start) + state.src.startswith(">\t", start - 1)
    return False


def _column(state: StateBlock, position: int) -> int:
    return len(state.src[state.src.rfind("\n", 0, position) + 1 : position].expandtabs(4))


def table(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """A header that is a paragraph's last line may be indented, and is noted for `table_after_paragraph`."""
    header = line
    while header + 2 < end and not state.isEmpty(header + 1) and state.is_code_block(header + 1):
        header += 1
    if header > line:
        indent, state.sCount[header] = state.sCount[header], state.blkIndent
        if _starts_table(state, header, end):
            state.env["table_header"] = header
        else:
            state.sCount[header] = indent
    if not _starts_table(state, line, end):
        return False
    state.env["table_header"] = line
    return silent or _read_rows(state, line, end)


def table_after_paragraph(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """Tried before the other blocks, since its header is no fence or list, whatever it starts with."""
    return state.env.get("table_header") == line and (silent or _read_rows(state, line, end))


def _read_rows(state: StateBlock, header: int, end: int) -> bool:
    interrupters = state.md.block.ruler.getRules("blockquote")
    parent, state.parentType = state.parentType, "table"
    line = header + 2
    while _goes_on(state, line, end) and _cell_count(state, line):
        if any(rule(state, line, end, True) for rule in interrupters):
            break
        line += 1
    state.parentType, state.line = parent, line
    return True


def _goes_on(state: StateBlock, line: int, end: int) -> bool:
    return line < end and state.sCount[line] >= state.blkIndent and not state.is_code_block(line)


def _cell_count(state: StateBlock, line: int) -> int:
    row = _line(state, line).rstrip(" \t").replace("\\|", "x").removeprefix("|")
    return row.removesuffix("|").count("|") + 1 if row else 0


def _starts_table(state: StateBlock, line: int, end: int) -> bool:
    """A header needs no `|`, dashes alone underline a heading, and only a paragraph's first delimiter row counts."""
    if not _goes_on(state, line + 1, end) or not _DELIMITER_ROW.fullmatch(_line(state, line + 1)):
        return False
    if _is_underline(state, line + 1) or _cell_count(state, line) != _cell_count(state, line + 1):
        return False
    return not any(_DELIMITER_ROW.fullmatch(_line(state, above)) for above in range(line, state.line, -1))


def _is_underline(state: StateBlock, line: int) -> bool:
    return state.sCount[line] >= state.blkIndent and set(_line(state, line).rstrip(" \t")) == {"-"}


def _line(state: StateBlock, line: int) -> str:
    return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]]


def opening_a_paragraph(definition: RuleFuncBlockType, *prose: RuleFuncBlockType) -> RuleFuncBlockType:
    """On GitHub link definitions are the start of a paragraph, so no code block or rule can follow one at once."""

    def define(state: StateBlock, line: int, end: int, silent: bool) -> bool:
        if definition(state, line, end, silent):
            return True
        # markdown-it rejects a whole definition if the next line starts with an empty title and goes on.
        line_max, state.lineMax = state.lineMax, line + 1
        matched = definition(state, line, end, silent)
        state.lineMax = line_max
        return matched

    def rule(state: StateBlock, line: int, end: int, silent: bool) -> bool:
        if not define(state, line, end, silent):
            return False
        while (line := state.line) < end and (getNextLine(state, line) is not None or _is_underline(state, line)):
            state.sCount[line] = state.blkIndent
            if not define(state, line, end, False):
                return any(candidate(state, line, end, False) for candidate in prose)
        return True

    return rule
