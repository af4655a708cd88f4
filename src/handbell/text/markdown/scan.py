"""Every stretch of a Markdown source that is not plain prose on the page. Inline markup is read as in CommonMark."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise

from handbell.text.markdown.blocks import Block, Document
from handbell.text.markdown.syntax import (
    ESCAPE,
    FOOTNOTE,
    LABEL,
    NOT_HTML,
    TAG,
    TITLE,
    Role,
    Span,
    address_end,
    html_spans,
    label_key,
    mask_outside,
)

_MAX_TICKS = 80
_MAX_FOOTNOTE_LENGTH = 1002  # with its brackets
_BARE_URL_START = r"(?<![^ \t\n*_~(])www(?=\.)|(?<![A-Za-z])(?ai:https?|ftp)://(?=[^\W_])"
_DOMAIN = re.compile(r"(?>(?:\\?[A-Za-z0-9_.-])*)")
_URL_REST = re.compile(r"[^ \t\n<]*")
_SYNTAX = re.compile(rf"{ESCAPE}|`+|<|!?\[|\]|{_BARE_URL_START}")
_TICKS = re.compile(r"`+")
_TARGET_END = re.compile(rf"(?>[ \t\n]++{TITLE})?[ \t\n]*+\)")
_AUTOLINK = re.compile(r"<(?:[A-Za-z][A-Za-z0-9+.-]{1,31}:[^\x00-\x20<>]*+|[\w.!#$%&'*+/=?^`{|}~-]++@[\w.-]++)>")
# As cmark-gfm reads them, each by the text that starts it. `end` is missing if it is never closed.
_COMMENTS = {
    "<!--": re.compile(r"<!--(?:(?=-?>)-?|(?>(?:[^-]|-[^-]|--[^>])*)(?:--)?)(?P<end>>)?"),
    "<![": re.compile(r"<!\[(?i:CDATA)\[(?>(?:[^\]]|\][^\]]|\]\][^>])*)(?P<end>\]\]>)?"),
    "<!": re.compile(r"<![A-Z]++[ \t\n][^>]*+(?P<end>>)?"),
    "<?": re.compile(r"<\?(?>(?:[^?]|\?[^>])*)(?P<end>\?>)?"),
}
CAN_HIDE = re.compile(r"[<\[|]|```|~~~")  # all hidden text comes after one of these

_PROSE = ("paragraph", "heading", "table")
_FENCE_AND_LANGUAGE = re.compile(r"(?:`+|~+)(?:[ \t]*[\w+#.-]{1,24})?")
_CELL = re.compile(r"((?>(?:\\\||[^|])*))(?:\||$)")


@dataclass
class References:
    """What the blocks of one document have referred to so far."""

    document: Document
    links: set[str] = field(default_factory=set)
    footnotes: set[str] = field(default_factory=set)

    def address(self, label: str) -> str | None:
        """A defined label's address, as it is written inline. Only the first use gets it, to bound the size."""
        key = label_key(label)
        if key not in self.document.links:
            return None if self.document.is_whole else ""  # it may be defined in what was not read
        if key in self.links:
            return ""
        self.links.add(key)
        return self.document.links[key]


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
                    self._skip_bare_url()

    def _skip_bare_url(self) -> None:
        """A URL runs up to white space or `<`, and no backtick, backslash or bracket in it counts as Markdown."""
        labels = domain[0].split(".") if (domain := _DOMAIN.match(self._text, self._position)) else []
        is_link = len(labels) > 11 or "_" not in "".join(labels[-2:])  # cmark-gfm's test of a domain
        if is_link and (rest := _URL_REST.match(self._text, self._position)):
            self._position = rest.end()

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
        elif tag := TAG.match(self._text, start):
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
        elif footnote := FOOTNOTE.match(self._text, bracket.end() - 1, bracket.end() + _MAX_FOOTNOTE_LENGTH):
            self._references.footnotes.add(label_key(footnote[1]))

    def _inline_target(self, start: int) -> list[Span] | None:
        """`(address "title")`"""
        end = address_end(self._text, start + 1) if self._text.startswith("(", start) else None
        if not end or not (rest := _TARGET_END.match(self._text, end)):
            return None
        self._position = rest.end()
        return [Span(Role.MARKUP, start, rest.end()), Span(Role.HIDDEN, end, rest.end() - 1)]

    def _reference_target(self, text_start: int, close: int) -> list[Span] | None:
        """`[label]`, `[]` or nothing. A label is not on the page, so the address takes its place."""
        given = LABEL.match(self._text, close + 1)
        label = given if given and given[1].strip() else LABEL.fullmatch(self._text, text_start - 1, close + 1)
        address = self._references.address(label[1]) if label else None
        if address is None:
            return None
        self._position = given.end() if given else close + 1
        return [Span(Role.HIDDEN, close + 1, self._position, address)]


def scan(source: str) -> list[Span]:
    """In order of their start, outer before inner. `source` has Unix line ends."""
    references = References(document := Document(source))
    spans = [span for block in document.blocks for span in _block_spans(source, block, references)]
    spans += _unused_footnotes(source, document.blocks, references.footnotes)
    spans += html_spans(_raw_html(source, document.blocks, spans))
    if any(span.end > len(source) for span in spans):  # HTML that is left open also hides the page's footnotes
        spans += _unused_footnotes(source, document.blocks, set())
    if risk := CAN_HIDE.search(source, document.unparsed_from):
        spans.append(Span(Role.UNPARSED, risk.start(), len(source)))
    return sorted(spans, key=lambda span: (span.start, span.start < span.end, -span.end))


def _block_spans(source: str, block: Block, references: References) -> Iterator[Span]:
    match block.kind:
        case "paragraph" | "heading":
            yield from _inline_spans(mask_outside(source, block.lines, "\n", block.start), block.start, references)
        case "table":
            yield from _table_spans(source, block, references)
        case "fence" if opening := _FENCE_AND_LANGUAGE.match(source, *block.lines[0]):
            yield Span(Role.HIDDEN, opening.end(), block.lines[0][1])
            yield Span(Role.CODE, block.lines[0][1], block.end)
        case "code":
            yield Span(Role.CODE, block.start, block.end)
        case "quote":
            yield Span(Role.QUOTE, block.start, block.end)
        case "html":
            yield Span(Role.HTML, block.start, block.end)
        case "definitions":
            yield Span(Role.HIDDEN, block.start, block.end)


def _inline_spans(text: str, offset: int, references: References) -> Iterator[Span]:
    for span in Inline(text, references).spans():
        yield replace(span, start=span.start + offset, end=span.end + offset)


def _table_spans(source: str, table: Block, references: References) -> Iterator[Span]:
    for start, end in table.lines:
        cells = _CELL.finditer(source, start + source.startswith("|", start), end)
        for column, cell in enumerate(cells):
            if column == table.columns:
                yield Span(Role.HIDDEN, cell.start(), end)
                break
            yield from _inline_spans(cell[1], cell.start(), references)


def _unused_footnotes(source: str, blocks: list[Block], used: set[str]) -> Iterator[Span]:
    waiting = used - {""}
    footnotes = (block for block in blocks if block.kind == "footnote")
    for footnote in sorted(footnotes, key=lambda block: (block.end, -block.start)):
        label = label_key(mark[1]) if (mark := FOOTNOTE.match(source, footnote.start)) else ""
        if label not in waiting:
            yield Span(Role.HIDDEN, footnote.start, footnote.end)
        waiting.discard(label)  # of a label's definitions, only the one that ends first is shown


def _raw_html(source: str, blocks: list[Block], spans: list[Span]) -> str:
    """All the raw HTML as one text, since a comment or a quoted value that is left open runs on over later blocks."""
    lines = sorted(line for block in blocks if block.kind in ("html", *_PROSE) for line in block.lines)
    content = mask_outside(source.replace(NOT_HTML, "?"), lines, " ")  # without the marks of quotes and lists
    hidden_until, shown = 0, []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if span.role is Role.HIDDEN:
            hidden_until = max(hidden_until, span.end)
        elif span.role is Role.HTML and span.start >= hidden_until:
            shown.append((span.start, span.end))
    html = list(mask_outside(content, shown, NOT_HTML).ljust(len(source) + 1, NOT_HTML))  # one more for the page's end
    for start, end in _bare_text_after_html(blocks):  # it can become part of a tag that was left open
        html[start:end] = " " + "".join(html[start + 1 : end]).replace(NOT_HTML, "x")
    return "".join(html)


def _bare_text_after_html(blocks: list[Block]) -> Iterator[tuple[int, int]]:
    """In a list without blank lines, a paragraph is rendered without a tag of its own."""
    for before, block in (pair for item in blocks if item.kind == "item" for pair in pairwise(item.children)):
        if (before.kind, block.kind) == ("html", "paragraph") and block.lines and before.lines[-1][0] < before.end:
            yield before.end, block.end
