"""Finds the mention, label or assignment that asks for the agent."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Literal

from handbell.domain.inputs import Inputs
from handbell.domain.thread import Account, Event, Subject, account_key
from handbell.text.markdown.scan import scan
from handbell.text.markdown.syntax import Role
from handbell.text.marker import read_marker
from handbell.text.sanitise import strip_invisible, unix_lines

# With track_progress, a mention in a pull request's description asks again on each of these.
_PULL_UPDATES = ("synchronize", "ready_for_review", "reopened", "labeled")
_MASK = "\0"
_NEARBY = 16  # how many characters on each side of the phrase decide whether it stands alone
_URL = re.compile(r"(?:https?://|www\.)[!-~]+", re.IGNORECASE)
_PATH_BEFORE = re.compile(r"[\w.~]/\Z")
_NAME_GOES_ON = re.compile(r"[-/@][A-Za-z0-9]|\.[a-z]")
# Scripts in which a word may touch the next, by the first word of their characters' names.
_UNSPACED = ("CJK", "HIRAGANA", "KATAKANA", "HALFWIDTH", "HANGUL", "THAI", "LAO", "KHMER", "MYANMAR", "TIBETAN")


@dataclass(frozen=True, kw_only=True)
class Trigger:
    kind: Literal["mention", "label", "assignment"]
    description: str
    author: Account  # who wrote the mention, or added the label or assignee
    words: str = ""  # what follows the phrase; a label or an assignment has none


def find_trigger(event: Event, inputs: Inputs) -> Trigger | None:
    if event.subject is None:
        return None
    if event.post:
        return _in_post(event, inputs.trigger_phrase)
    added = [label.strip().casefold() for label in event.added_labels]
    if event.action == "labeled" and inputs.label_trigger.casefold() in added:
        return Trigger(kind="label", description=f"the label `{inputs.label_trigger}`", author=event.actor)
    assignee = account_key(inputs.assignee_trigger)
    if event.action == "assigned" and assignee and account_key(event.assignee) == assignee:
        return Trigger(kind="assignment", description=f"the assignment to `{assignee}`", author=event.actor)
    return _in_description(event, event.subject, inputs)


def mentions_elsewhere(event: Event, payload: object, phrase: str) -> bool:
    """Whether the agent is mentioned where there is no issue or pull request, as in a discussion or on a commit."""
    post = (payload.get("comment") or payload.get("discussion")) if isinstance(payload, dict) else None
    texts = [post.get("title"), post.get("body")] if isinstance(post, dict) and event.subject is None else []
    return any(find_request(str(text or ""), phrase) is not None for text in texts)


def _in_post(event: Event, phrase: str) -> Trigger | None:
    post = event.post
    # A comment of handbell's own may name the phrase, and must not start a loop.
    if post is None or event.action not in ("created", "submitted", "edited") or read_marker(post.body):
        return None
    words = find_request(post.body, phrase)
    if words is None:
        return None
    place = "a review" if post.kind == "review" else "a comment"
    return Trigger(kind="mention", description=f"`{phrase}` in {place}", author=post.author, words=words)


def _in_description(event: Event, subject: Subject, inputs: Inputs) -> Trigger | None:
    phrase = inputs.trigger_phrase
    asks_again = inputs.track_progress and subject.is_pull and event.action in _PULL_UPDATES
    if event.action not in ("opened", "edited") and not asks_again:
        return None
    for part, text in (("body", subject.body), ("title", subject.title)):
        words = find_request(text, phrase)
        was_there = event.action == "edited" and find_request(event.before_edit.get(part, text), phrase) is not None
        if words is not None and not was_there:
            description = f"`{phrase}` in the {subject.noun}'s {part}"
            return Trigger(kind="mention", description=description, author=subject.author, words=words)
    return None


def find_request(text: str, phrase: str) -> str | None:
    """What follows the first `phrase` in visible prose, or None if there is none."""
    source = unix_lines(text)
    if not phrase or phrase.casefold() not in source.casefold():
        return None
    end = _end_of_phrase(_prose(source), phrase)
    return None if end is None else source[end:].strip()


def _prose(source: str) -> str:
    pieces: list[str] = []
    done = 0
    for span in scan(source):
        if span.end > done and span.role is not Role.HTML:  # the text of an HTML block is prose too
            pieces += source[done : span.start], _MASK * (span.end - max(span.start, done))
            done = span.end
    return "".join(pieces) + source[done:]


def _end_of_phrase(prose: str, phrase: str) -> int | None:
    prose = _URL.sub(lambda url: _MASK * len(url[0]), prose)
    for match in re.finditer(re.escape(phrase), prose, re.IGNORECASE):
        start, end = match.span()
        before, after = _as_seen(prose[max(start - _NEARBY, 0) : start]), _as_seen(prose[end : end + _NEARBY])
        # `re` alone would also take a dotless i for an i.
        if match[0].casefold() == phrase.casefold() and _starts_alone(before, phrase) and _ends_alone(phrase, after):
            return end
    return None


def _as_seen(text: str) -> str:
    return strip_invisible(text.replace(_MASK, " "))


def _starts_alone(before: str, phrase: str) -> bool:
    in_path = _PATH_BEFORE.search(before) or (phrase[0] == "/" and before.endswith((".", "~", "/")))
    return not in_path and not _same_word(phrase[0], before.rstrip("_")[-1:])


def _ends_alone(phrase: str, after: str) -> bool:
    if phrase[-1] != "_" and unicodedata.category(phrase[-1])[0] not in "LMN":
        return True
    return not _NAME_GOES_ON.match(after) and not _same_word(phrase[-1], after.lstrip("_")[:1])


def _same_word(edge: str, neighbour: str) -> bool:
    if not neighbour or unicodedata.category(neighbour)[0] not in "LMN":
        return False
    script = _script(neighbour)
    return script in (_script(edge), "COMBINING") and not script.startswith(_UNSPACED)


def _script(character: str) -> str:
    return "LATIN" if character.isascii() else unicodedata.name(character, "").partition(" ")[0]
