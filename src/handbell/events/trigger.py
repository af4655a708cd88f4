"""Finds the mention, label or assignment that asks for the agent."""

from dataclasses import dataclass
from typing import Literal

from handbell.domain.event import Event, Subject
from handbell.domain.inputs import Inputs
from handbell.domain.thread import Account, account_key
from handbell.text.marker import read_marker
from handbell.text.mention import find_request

# With track_progress, a mention in a pull request's description asks again on each of these.
_PULL_UPDATES = ("synchronize", "ready_for_review", "reopened", "labeled")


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
