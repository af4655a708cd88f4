"""The syntax that links and their definitions share: labels, addresses and titles."""

import re

_MAX_LABEL_BYTES = 1000
_MAX_PARENTHESES = 32

LABEL = re.compile(r"\[((?>(?:[^\[\]\\]|\\.)*))\]", re.DOTALL)
FOOTNOTE = re.compile(r"\[(\^[^\] \t\n]++)\]")
TITLE = r"""(?:"(?:[^"]|(?<=\\)")*"|'(?:[^']|(?<=\\)')*'|\((?:[^()]|(?<=\\)[()])*\))"""
ESCAPE = r"\\([!-/:-@\[-`{-~])"

_ADDRESS_START = re.compile(r"[ \t\n]*+(<(?>(?:[^\n<>\\]|\\.)*)>|(?!<))", re.DOTALL)
_ADDRESS_SYNTAX = re.compile(r"\\[\\()]|[() \t\n]|\Z")
_DEFINITION_END = re.compile(rf"(?>[ \t\n]++{TITLE})?[ \t]*+(?:\n+|\Z)")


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
