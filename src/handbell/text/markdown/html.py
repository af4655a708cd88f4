"""Raw HTML: where Markdown takes text for it, and what a browser does not show of it."""

import re
from collections import defaultdict
from collections.abc import Iterator

from handbell.text.markdown.spans import Role, Span

NOT_HTML = "\0"  # stands for Markdown, whose own tags end any tag that was left open
_MAX_TAG_NAME_LENGTH = 24  # a bare tag stays, for the sake of `Vec<T>` and `<your-name>`, unless it could be a sentence

# Markdown's idea of a tag, which is narrower than a browser's.
TAG = re.compile(
    r"""<[a-z][a-z0-9-]*+(?>(?:\s++[a-z_:][\w:.-]*+(?:\s*+=\s*+(?:[^\s"'=<>`]++|'[^']*+'|"[^"]*+"))?)*)\s*+/?>"""
    r"|</[a-z][a-z0-9-]*+\s*+>",
    re.ASCII | re.IGNORECASE,
)
_BLOCK_TAGS = (
    "address|article|aside|base|basefont|blockquote|body|caption|center|col|colgroup|dd|details|dialog|dir|div|dl|dt"
    "|fieldset|figcaption|figure|footer|form|frame|frameset|h[1-6]|head|header|hr|html|iframe|legend|li|link|main|menu"
    "|menuitem|nav|noframes|ol|optgroup|option|p|param|section|source|summary|table|tbody|td|tfoot|th|thead|title|tr"
    "|track|ul"
)
# How an HTML block starts, and what the line that ends it holds.
_BLOCKS = {
    r"(?ai)<(script|pre|style|textarea)(\s|>|$)": r"(?ai)</(script|pre|style|textarea)>",
    r"<!--": r"-->",
    r"<\?": r"\?>",
    r"<![A-Z]": r">",
    r"(?ai)<!\[CDATA\[": r"\]\]>",
    rf"(?ai)</?({_BLOCK_TAGS})(\s|/?>|$)": r"^$",
}

# A quoted value that runs into Markdown is taken to hide all the rest, since the renderer's own quotes can end it.
_QUOTED = r""""[^"\0]*+(?:"|(?s:.*))|'[^'\0]*+(?:'|(?s:.*))"""
_ATTRIBUTE = re.compile(rf"([^\s/>\0][^\s/>=\0]*+)(?:\s*+=\s*+({_QUOTED}|[^\s>\0]*+))?", re.ASCII)
_MARKUP = re.compile(
    r"<!--(?:-?>|.*?(?:--!?>|\Z))"
    r"|<(?:[!?]|/(?![A-Za-z]))[^>\0]*+>?"  # to a browser these are comments too
    rf"|<(?P<closes>/?)(?P<name>[A-Za-z][^\s/>\0]*+)(?P<attributes>(?>(?:[\s/]*+{_ATTRIBUTE.pattern})*))"
    r"[\s/]*+(?P<end>>?)",
    re.DOTALL | re.ASCII,
)
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", re.IGNORECASE)
_ADDRESSES = {"a": "href", "img": "src", "video": "src", "source": "srcset"}
_CONTENT = {
    **dict.fromkeys(("script", "style", "template", "noscript", "svg", "math", "rp", "audio", "video"), Role.HIDDEN),
    **dict.fromkeys(("code", "pre", "tt", "kbd", "samp"), Role.CODE),
    "blockquote": Role.QUOTE,
}


def html_block_end(line: str, *, in_paragraph: bool) -> str:
    """If the line starts an HTML block, the pattern that ends it. A tag alone on a line interrupts no paragraph."""
    for start, end in _BLOCKS.items():
        if re.match(start, line):
            return end
    return r"^$" if not in_paragraph and TAG.fullmatch(line.rstrip(" \t\f")) else ""


def html_spans(html: str) -> Iterator[Span]:
    unclosed: dict[str, list[tuple[int, Role | None]]] = defaultdict(list)
    for markup in _MARKUP.finditer(html):
        name = (markup["name"] or "").lower()
        if not name or len(name) > _MAX_TAG_NAME_LENGTH:
            yield Span(Role.HIDDEN, *markup.span())
            continue
        attributes = {match[1].lower(): match for match in reversed([*_ATTRIBUTE.finditer(markup["attributes"])])}
        address = attributes.get(_ADDRESSES.get(name, ""))
        kept = f" {address[0]}" if address and not markup["closes"] and markup["end"] else ""
        yield Span(Role.MARKUP, *markup.span())
        yield Span(Role.HIDDEN, *markup.span("attributes"), kept)
        if not markup["closes"]:
            unclosed[name].append((markup.end(), Role.HIDDEN if _hides(attributes) else _CONTENT.get(name)))
        elif unclosed[name]:
            start, role = unclosed[name].pop()
            if role:
                yield Span(role, start, markup.start())


def _hides(attributes: dict[str, re.Match[str]]) -> bool:
    return "hidden" in attributes or ("style" in attributes and bool(_HIDING_STYLE.search(attributes["style"][0])))
