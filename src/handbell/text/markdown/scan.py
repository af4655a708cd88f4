"""Every stretch of a Markdown source that is not plain prose on the page."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from handbell.text.markdown.blocks import Block, Document
from handbell.text.markdown.html import NOT_HTML, html_spans
from handbell.text.markdown.inline import Inline, References
from handbell.text.markdown.links import FOOTNOTE, label_key
from handbell.text.markdown.spans import Role, Span, mask_outside

CAN_HIDE = re.compile(r"[<\[|]|```|~~~")  # all hidden text comes after one of these

_PROSE = ("paragraph", "heading", "table")
_FENCE_AND_LANGUAGE = re.compile(r"(?:`+|~+)(?:[ \t]*[\w+#.-]{1,24})?")
_CELL = re.compile(r"((?>(?:\\\||[^|])*))(?:\||$)")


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
