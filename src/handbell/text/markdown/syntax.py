"""What blocks and inline markup share: spans of the source, raw HTML with what a browser hides of it, and links."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto


class Role(Enum):
    HIDDEN = auto()  # not on the page
    UNPARSED = auto()  # past the limits of the parser
    CODE = auto()
    QUOTE = auto()
    HTML = auto()  # passed to the browser as it is
    MARKUP = auto()  # a tag, or the address of a link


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
_MAX_LABEL_BYTES = 1000
_MAX_PARENTHESES = 32

LABEL = re.compile(r"\[((?>(?:[^\[\]\\]|\\.)*))\]", re.DOTALL)
FOOTNOTE = re.compile(r"\[(\^[^\] \t\n]++)\]")
TITLE = r"""(?:"(?:[^"]|(?<=\\)")*"|'(?:[^']|(?<=\\)')*'|\((?:[^()]|(?<=\\)[()])*\))"""
ESCAPE = r"\\([!-/:-@\[-`{-~])"

_ADDRESS_START = re.compile(r"[ \t\n]*+(<(?>(?:[^\n<>\\]|\\.)*)>|(?!<))", re.DOTALL)
_ADDRESS_SYNTAX = re.compile(r"\\[\\()]|[() \t\n]|\Z")
_DEFINITION_END = re.compile(rf"(?>[ \t\n]++{TITLE})?[ \t]*+(?:\n+|\Z)")


@dataclass(frozen=True, slots=True)
class Span:
    role: Role
    start: int
    end: int
    replacement: str = ""  # what should stand in place of hidden text


def mask_outside(text: str, stretches: Iterable[tuple[int, int]], filler: str, start: int = 0) -> str:
    """`text` from `start` to the end of the last stretch, with all between them overwritten, so offsets still hold."""
    pieces: list[str] = []
    for begin, end in stretches:
        pieces += filler * (begin - start), text[begin:end]
        start = end
    return "".join(pieces)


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


def label_key(label: str) -> str:
    """The form in which labels are compared. Empty for a label that is blank or too long."""
    label = re.sub(r"\n+", "\n", label)
    fits = len(label.encode(errors="replace")) <= _MAX_LABEL_BYTES
    return re.sub(r"[ \t\n]+", " ", label).strip(" ").casefold() if fits else ""


def address_end(text: str, start: int) -> int | None:
    """White space ends an address that is not in angle brackets, even after a backslash or an open parenthesis."""
    if not (opening := _ADDRESS_START.match(text, start)) or opening[1]:
        return opening and opening.end()
    depth = 0
    for syntax in _ADDRESS_SYNTAX.finditer(text, opening.end()):
        depth += (syntax[0] == "(") - (syntax[0] == ")")
        if depth < 0 or not syntax[0].strip():
            return syntax.start()
        if depth > _MAX_PARENTHESES:
            break
    return None


def read_definitions(paragraph: str, links: dict[str, str]) -> int:
    """Adds the `[label]: address "title"` lines that open a paragraph to `links`, and returns where they end."""
    position = 0
    while (label := LABEL.match(paragraph, position)) and paragraph.startswith(":", label.end()):
        end = address_end(paragraph, label.end() + 1)
        address = paragraph[label.end() + 1 : end].strip(" \t\n")
        if not (end and address and label_key(label[1]) and (rest := _DEFINITION_END.match(paragraph, end))):
            break
        links.setdefault(label_key(label[1]), _inline_address(address))
        position = rest.end()
    return position


def _inline_address(address: str) -> str:
    """Escapes only what would end an address that is written inline, in a table too."""
    url = re.sub(ESCAPE, r"\1", address[1:-1] if address.startswith("<") else address)
    url = re.sub(r"[ \t\n<>|\\]", lambda character: f"%{ord(character[0]):02X}", url)
    return f"(<{url}>)" if "(" in url or ")" in url else f"({url})"
