"""What the agent reads is what a reader of the page sees: hidden text goes, and the rest stays as it was typed."""

import html
import html.entities
import re

from handbell.text.markdown.scan import CAN_HIDE, scan
from handbell.text.markdown.syntax import Role

# Controls but tab and line ends, halves of surrogate pairs, and Unicode's default-ignorable code points.
_RUN = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    r"\u202a-\u202e\u2060-\u206f\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb"
    r"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff]+"
)
_EMOJI = r"[\xa9\xae\u203c\u2049\u2122\u2139\u2194-\u2bff\u3030\u303d\u3297\u3299\U0001f000-\U0001faff]"
_JOINING_SCRIPT = r"[\u0620-\u109f\u1780-\u18af\ua840-\ua8ff\ufb50-\ufdff\ufe70-\ufefc\U0001e900-\U0001e95f]"
_IDEOGRAPH = r"[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
_FLAGS = "|".join("".join(chr(0xE0000 + ord(letter)) for letter in region) for region in ("gbeng", "gbsct", "gbwls"))
_NEEDED = re.compile(
    rf"(?<={_EMOJI})(?:\ufe0f?\u200d(?={_EMOJI})|[\ufe0e\ufe0f])"
    r"|(?<=[0-9#*])\ufe0f(?=\u20e3)"
    rf"|(?<=\U0001f3f4)(?:{_FLAGS})\U000e007f"
    rf"|(?<={_JOINING_SCRIPT})[\u200c\u200d]"
    rf"|\u200d(?={_JOINING_SCRIPT})"
    r"|(?<=[\u1820-\u18aa])[\u180b-\u180f]"
    rf"|(?<={_IDEOGRAPH})[\ufe00-\ufe02\U000e0100-\U000e011f]"
)
MAX_PASSES = 8  # removing hidden text can join what surrounds it into more; ordinary text is stable after two
LEFT_OUT = "\n\n(The rest is left out: its Markdown is too complex to check for hidden text.)"

_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[A-Za-z][A-Za-z0-9]{1,31});")
# Claude Code takes `@` for a path at the start, after white space and after CJK punctuation. `@@ ` heads a hunk.
_ATTACHMENT = re.compile(r"(?<![!-~])(?<!\w)@(?!@?(?:[ \t\r\n]|\Z))")


def strip_invisible(text: str) -> str:
    def needed(run: re.Match[str]) -> str:
        match = _NEEDED.match(text, run.start())
        return match[0] if match else ""

    return _RUN.sub(needed, text)


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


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
