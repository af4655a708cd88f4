"""`issue_number`: a run about an issue or pull request that its event does not name."""

import re
from dataclasses import replace
from datetime import datetime

from handbell.domain.errors import Problem
from handbell.domain.event import Event, Subject
from handbell.domain.inputs import Inputs
from handbell.domain.thread import GHOST, Thread


def issue_number(inputs: Inputs) -> int:
    """Zero if there is none."""
    if not inputs.issue_number:
        return 0
    if not (match := re.fullmatch(r"#?0*([1-9][0-9]{0,8})", inputs.issue_number)):
        raise Problem(
            f"The input `issue_number` is {inputs.issue_number!r}, not the number of an issue or pull request.",
            "Give one number, such as 12, or leave it empty.",
        )
    return int(match[1])


def about_number(event: Event, inputs: Inputs) -> Event:
    """Points the event at `issue_number`. Its own comment is dropped, since that was written on another thread."""
    number = issue_number(inputs)
    if not (number and inputs.prompt) or (event.subject and event.subject.number == number):
        return event
    subject = Subject(number=number, is_pull=False, title="", body="", author=GHOST)
    return replace(event, action="", subject=subject, is_by_number=True, post=None, position=None)


def with_description(event: Event, thread: Thread, began: datetime) -> Event:
    """Fills in the title and body. They are left out if edited after the event, as the payload has no earlier copy."""
    assert thread.description
    at, current = event.at or began, thread.description
    is_late = current.was_edited_since(at)
    subject = Subject(
        number=thread.number,
        is_pull=thread.pull is not None,
        title="" if is_late else current.title,
        body="" if is_late else current.body,
        is_withheld=is_late,
        author=current.author,
        labels=current.labels,
    )
    return replace(event, at=at, subject=subject)
