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


@dataclass(frozen=True)
class Address:
    """In the shape of markdown-it's own result."""

    ok: bool
    pos: int
    str: str


def parse_address(text: str, start: int, end: int) -> Address:
    """On GitHub white space always ends a link's address: after a backslash, or with a parenthesis open."""
    if text.startswith("<", start):
        bracketed = parseLinkDestination(text, start, end)
        return Address(bracketed.ok, bracketed.pos, bracketed.str)
    depth = 0
    for syntax in _ADDRESS_SYNTAX.finditer(text, start, end):
        depth += (syntax[0] == "(") - (syntax[0] == ")")
        if depth > _MAX_PARENTHESES:
            break
        if depth < 0 or not syntax[0].strip():
            return Address(syntax.start() > start, syntax.start(), unescapeAll(text[start : syntax.start()]))
    return Address(False, start, "")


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
        state.md.block.tokenize(state, line, end)
        state.bMarks[line], state.tShift[line], state.sCount[line] = saved
        state.blkIndent -= 4
        state.push("footnote_close", "", -1)
    return True


def html_block(state: StateBlock, line: int, end: int, silent: bool) -> bool:
    """A tag alone on its line is no lazy continuation: it ends the quote or list item above it."""
    outside = state.parentType == "blockquote" or 0 <= state.sCount[line] < state.blkIndent
    if silent and outside and _LONE_TAG.fullmatch(state.src, state.bMarks[line], state.eMarks[line]):
        return True
    return rules_block.html_block(state, line, end, silent)


def opening_a_paragraph(definition: RuleFuncBlockType, *prose: RuleFuncBlockType) -> RuleFuncBlockType:
    """On GitHub link definitions are the start of a paragraph, so an indented line after one is not code."""

    def rule(state: StateBlock, line: int, end: int, silent: bool) -> bool:
        if not definition(state, line, end, silent):
            return False
        while (line := state.line) < end and getNextLine(state, line) is not None:
            state.sCount[line] = state.blkIndent
            if not definition(state, line, end, False):
                return any(candidate(state, line, end, False) for candidate in prose)
        return True

    return rule
