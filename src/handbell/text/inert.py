"""Somebody else's words, made safe to repeat in a title, a commit message or a comment."""

import re
from dataclasses import dataclass

from handbell.domain.inputs import Inputs
from handbell.domain.job import Job
from handbell.text.markdown.scan import scan
from handbell.text.markdown.syntax import Role
from handbell.text.sanitise import strip_invisible, unix_lines

_WORD_JOINER = "\u2060"  # has no width
# Every reference counts, whatever precedes it: a Gitea server chooses its own closing keywords.
_TRIGGER = re.compile(
    r"""(?:[#!] | GH- | /(?:issues|pulls?)/) (?=\d)
      | (?<![A-Z0-9])@ (?=\S)
      | \[ (?=(?:skip|no|ci|actions)\ (?:skip|ci|actions)\])""",
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)
_CLOSING = re.compile(
    r"\b[cfr](?=(?:lose[sd]?|ix(?:e[sd])?|esolve[sd]?):?\s+([\w./:-]*(?:#|GH-|/issues/)\d+))", re.IGNORECASE
)
_AT_SIGN = "(?:@|&commat;|&#0*64;|&#x0*40;)"
_ENTITY = re.compile(r"&(?=(?:commat|num|excl|sol);|#x)", re.IGNORECASE)
_MARKUP = re.compile(r"[\\`*_\[\]<>&|~$#]|:(?=\S)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?!\S)", re.MULTILINE)


def inert(text: str, *, markdown: bool = False) -> str:
    """Reads the same, but refers to no issue, mentions nobody and skips no CI run.

    Set `markdown` wherever the result is rendered, so that markup and entities are shown as they were typed.
    """
    text = _TRIGGER.sub(rf"\g<0>{_WORD_JOINER}", strip_invisible(unix_lines(text)))
    if not markdown:
        return text
    unindented = "\n".join(line.strip(" \t") for line in text.split("\n"))
    return _MARKUP.sub(r"\\\g<0>", unindented)


def inert_markdown(source: str) -> str:
    """Like `inert`, for Markdown that is to be rendered as such. Its code can still be copied.

    A squash merge makes a commit message of it, in which a closing keyword counts inside code too.
    """
    source, done = strip_invisible(unix_lines(source)), 0
    pieces: list[str] = []
    for span in scan(source):
        if span.role is Role.CODE and span.start >= done:
            code = _CLOSING.sub(rf"\g<0>{_WORD_JOINER}", source[span.start : span.end])
            pieces += _inert_prose(source[done : span.start]), code
            done = span.end
    return "".join([*pieces, _inert_prose(source[done:])])


@dataclass(frozen=True)
class Teams:
    """A mention of a team notifies all its members. An outsider cannot make one, but the agent could repeat it."""

    owner: str  # of the repository, where only the owner's teams can be mentioned
    workflow_text: str = ""  # a team that is named here may be mentioned

    @classmethod
    def of(cls, job: Job, inputs: Inputs) -> "Teams":
        return cls(job.repository.partition("/")[0], f"{inputs.prompt} {inputs.instructions} {inputs.claude_args}")

    def inert(self, source: str) -> str:
        """Markdown in which no other team is mentioned. Code stays as it is."""
        mention = re.compile(rf"(?<![a-z0-9]){_AT_SIGN}(?=({re.escape(self.owner)}[/&\\][\w-]*))", re.IGNORECASE)
        if not mention.search(source):
            return source
        allowed = {name.lower() for name in mention.findall(self.workflow_text)}
        same_length = source.replace("\r\n", " \n").replace("\r", "\n")
        code = [range(span.start, span.end) for span in scan(same_length) if span.role is Role.CODE]

        def broken(found: re.Match[str]) -> str:
            stays = found[1].lower() in allowed or any(found.start() in span for span in code)
            return found[0] if stays else found[0] + _WORD_JOINER

        return mention.sub(broken, source)


def closed_by(message: str) -> list[str]:
    """The references that follow a closing keyword, as they are written."""
    return list(dict.fromkeys(_CLOSING.findall(message)))


def _inert_prose(text: str) -> str:
    return _ENTITY.sub("&amp;", inert(text))
