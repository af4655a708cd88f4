"""Code spans, HTML and links within a block.

This is CommonMark's one-pass algorithm, built from markdown-it's parts. markdown-it's own inline parser keeps no
offsets, and takes seconds over a long run of brackets.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from markdown_it.common.html_re import close_tag, open_tag
from markdown_it.common.utils import normalizeReference
from markdown_it.helpers import parseLinkTitle

from handbell.text.markdown.blocks import ParsedSource
from handbell.text.markdown.dialect import BARE_URL_START, bare_url_end, end_of, footnote_label, parse_address
from handbell.text.markdown.spans import Role, Span

_MAX_LABEL_LENGTH = 999
_MAX_TICKS = 80
_SYNTAX = re.compile(r"\\[!-/:-@\[-`{-~]|`+|<|!?\[|\]|" + BARE_URL_START)
_TICKS = re.compile(r"`+")
_SPACE = re.compile(r"[ \t\n]*")
_LABEL = re.compile(rf"\[((?>(?:[^\[\]\\]|\\.){{0,{_MAX_LABEL_LENGTH}}}))\]", re.DOTALL)
_AUTOLINK = re.compile(r"<(?:[A-Za-z][A-Za-z0-9+.-]{1,31}:[^\x00-\x20<>]*+|[\w.!#$%&'*+/=?^`{|}~-]++@[\w.-]++)>")
_TAG = re.compile(f"{open_tag}|{close_tag}")
# As cmark-gfm reads them, each by the text that starts it. `end` is missing if it is never closed.
_COMMENTS = {
    "<!--": re.compile(r"<!--(?:(?=-?>)-?|(?>(?:[^-]|-[^-]|--[^>])*)(?:--)?)(?P<end>>)?"),
    "<![": re.compile(r"<!\[(?i:CDATA)\[(?>(?:[^\]]|\][^\]]|\]\][^>])*)(?P<end>\]\]>)?"),
    "<!": re.compile(r"<![A-Z]++[ \t\n][^>]*+(?P<end>>)?"),
    "<?": re.compile(r"<\?(?>(?:[^?]|\?[^>])*)(?P<end>\?>)?"),
}


@dataclass
class References:
    """What the blocks of one document have referred to so far."""

    document: ParsedSource
    links: set[str] = field(default_factory=set)
    footnotes: set[str] = field(default_factory=set)

    def address(self, label: str) -> str | None:
        """A defined label's address, as it is written inline. Only the first use gets it, to bound the size."""
        label = normalizeReference(label)
        url = self.document.links.get(label)
        if url is None:
            return None if self.document.unparsed_from is None else ""  # it may be defined in what was not read
        if label in self.links:
            return ""
        self.links.add(label)
        return f"(<{url}>)" if "(" in url or ")" in url else f"({url})"


class Inline:
    def __init__(self, text: str, references: References) -> None:
        self._text = text
        self._references = references
        self._position = 0
        self._brackets: list[re.Match[str]] = []  # those still open
        self._after_link = False  # links do not nest, but GitHub resets this at the next opening bracket
        self._unclosed: set[str] = set()  # GitHub does not look for these kinds of comment again
        self._last_ticks: dict[int, int] = {}  # where a run of backticks of each length was last seen
        self._saw_all_ticks = False

    def spans(self) -> Iterator[Span]:
        while syntax := _SYNTAX.search(self._text, self._position):
            self._position = syntax.end()
            match syntax[0][0]:
                case "`":
                    yield from self._code(syntax)
                case "<":
                    yield from self._html(syntax.start())
                case "[" | "!":
                    self._brackets.append(syntax)
                    self._after_link &= syntax[0] == "!["
                case "]" if self._brackets:
                    yield from self._link(self._brackets.pop(), syntax.start())
                case letter if letter.isalpha() and not self._brackets:
                    self._position = bare_url_end(self._text, syntax)

    def _code(self, ticks: re.Match[str]) -> Iterator[Span]:
        """GitHub misses some code spans after an unmatched backtick, so this keeps the same cache as it does."""
        length = len(ticks[0])
        if length > _MAX_TICKS or (self._saw_all_ticks and self._last_ticks.get(length, 0) <= ticks.end()):
            return
        for run in _TICKS.finditer(self._text, ticks.end()):
            self._last_ticks[len(run[0])] = run.start()
            if len(run[0]) == length:
                self._position = run.end()
                yield Span(Role.CODE, ticks.start(), run.end())
                return
        self._saw_all_ticks = True

    def _html(self, start: int) -> Iterator[Span]:
        if link := _AUTOLINK.match(self._text, start):
            self._position = link.end()
            yield Span(Role.MARKUP, *link.span())
        elif tag := _TAG.match(self._text, start):
            self._position = tag.end()
            yield Span(Role.HTML, *tag.span())
        elif kind := next((opening for opening in _COMMENTS if self._text.startswith(opening, start)), None):
            comment = None if kind in self._unclosed else _COMMENTS[kind].match(self._text, start)
            if comment and comment["end"]:
                self._position = comment.end()
                yield Span(Role.HTML, *comment.span())
            elif comment:
                self._unclosed |= {kind, "<![", "<!"} if kind == "<!--" else {kind}

    def _link(self, bracket: re.Match[str], close: int) -> Iterator[Span]:
        is_image = bracket[0] == "!["
        target = None
        if is_image or not self._after_link:
            target = self._inline_target(close + 1) or self._reference_target(bracket.end(), close)
        if target:
            yield from target
            if is_image:
                yield Span(Role.HIDDEN, bracket.end(), close)
            else:
                self._after_link = True
        elif label := footnote_label(self._text, bracket.end() - 1):
            self._references.footnotes.add(label)

    def _inline_target(self, start: int) -> list[Span] | None:
        """`(address "title")`"""
        text = self._text
        if not text.startswith("(", start):
            return None
        address = parse_address(text, end_of(_SPACE, text, start + 1), len(text))
        address_end = address.pos if address.ok else start + 1
        end = end_of(_SPACE, text, address_end)
        if address.ok and end > address_end and (title := parseLinkTitle(text, end, len(text))).ok:
            end = end_of(_SPACE, text, title.pos)
        if not text.startswith(")", end):
            return None
        self._position = end + 1
        return [Span(Role.MARKUP, start, end + 1), Span(Role.HIDDEN, address_end, end)]

    def _reference_target(self, text_start: int, close: int) -> list[Span] | None:
        """`[label]`, `[]` or nothing. A label is not on the page, so the address takes its place."""
        given = _LABEL.match(self._text, close + 1)
        label = given if given and given[1].strip() else _LABEL.fullmatch(self._text, text_start - 1, close + 1)
        address = self._references.address(label[1]) if label else None
        if address is None:
            return None
        self._position = given.end() if given else close + 1
        return [Span(Role.HIDDEN, close + 1, self._position, address)]
