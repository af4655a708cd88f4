"""What the agent reads is what a reader of the page sees: hidden text goes, and the rest stays as it was typed."""

import html
import html.entities
import re

from handbell.text.invisible import strip_invisible, unix_lines
from handbell.text.markdown.scan import CAN_HIDE, scan
from handbell.text.markdown.syntax import Role

MAX_PASSES = 8  # removing hidden text can join what surrounds it into more; ordinary text is stable after two
LEFT_OUT = "\n\n(The rest is left out: its Markdown is too complex to check for hidden text.)"

_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});")
# Claude Code takes `@` for a path at the start, after white space and after CJK punctuation. `@@ ` heads a hunk.
_ATTACHMENT = re.compile(r"(?<![!-~])(?<!\w)@(?!@?(?:[ \t\r\n]|\Z))")


def sanitise(markdown: str) -> str:
    text = markdown
    for _ in range(MAX_PASSES):
        # Invisible characters go last: one before a fence makes it no fence, so what follows is not code.
        cleaned = strip_invisible(remove_hidden(unix_lines(text)))
        if cleaned == text:
            return text
        text = cleaned
    return CAN_HIDE.split(unix_lines(text), maxsplit=1)[0].partition("&")[0] + LEFT_OUT


def sanitise_line(text: str) -> str:
    """For what GitHub shows as plain text on one line: titles, labels, paths and names."""
    return " ".join(filter(None, strip_invisible(text).splitlines())).strip()


def defuse_paths(text: str) -> str:
    """Writes `@path` as `\\@path`, which reads the same as Markdown but makes Claude Code attach no file."""
    return _ATTACHMENT.sub(r"\\@", text)


def remove_hidden(source: str) -> str:
    """One pass over a text with Unix line ends. It also decodes the entities outside code."""
    if not CAN_HIDE.search(source) and "&" not in source:
        return source
    spans = scan(source)
    pieces: list[str] = []
    done = code_until = 0

    def keep(end: int) -> None:
        prose_from = min(max(done, code_until), end)
        pieces.extend((source[done:prose_from], _ENTITY.sub(_decode, source[prose_from:end])))

    for span in spans:
        if span.role not in (Role.CODE, Role.HIDDEN, Role.UNPARSED):
            continue
        if span.start >= done:
            keep(span.start)
            pieces.append(LEFT_OUT if span.role is Role.UNPARSED else span.replacement)
            done = span.start
        if span.role is Role.CODE:
            code_until = max(code_until, span.end)
        else:
            done = max(done, span.end)
    keep(len(source))
    return "".join(pieces)


def _decode(entity: re.Match[str]) -> str:
    """`&lt;` and its like stay, since they are how people show markup; so does a name that is no entity."""
    if entity[0].startswith("&#"):
        return html.unescape(entity[0]).replace("&", "&amp;")
    character = html.entities.html5.get(entity[0][1:], "")
    return entity[0] if character.isascii() else character
