from datetime import timedelta

import pytest

from handbell.domain.errors import Problem
from handbell.domain.inputs import Inputs
from handbell.events.parse import about_number, issue_number, parse_event, with_description
from handbell.events.trigger import find_trigger
from handbell.rehearsal import events


def parsed(delivery):
    return parse_event(delivery.name, delivery.payload, delivery.actor)


@pytest.mark.parametrize("text", ["0", "-1", "1.5", "1,2", "seven", "9" * 12, "https://github.com/a/b/pull/1", "٣"])
def test_anything_but_a_number_is_an_error_that_names_the_input(text):
    with pytest.raises(Problem, match="`issue_number`"):
        issue_number(Inputs(issue_number=text))


def test_the_events_own_number_changes_nothing(github):
    event = parsed(events.mention(github, "@claude go"))
    assert about_number(event, Inputs(prompt="Go", issue_number="#1")) == event


async def test_nothing_in_either_thread_is_a_request(github, forge):
    other, inputs = github.open_issue(body="@claude /deploy", by="mallory"), Inputs(prompt="Go", issue_number="1")
    event = about_number(parsed(events.happened(github, github.open_issue(body="@claude hello"))), inputs)
    event = with_description(event, await forge.thread(other.number, is_pull=False), github.now())
    assert (event.subject.body, find_trigger(event, inputs)) == ("@claude /deploy", None)


@pytest.mark.parametrize("change", ["edited_at", "renamed_at"])
async def test_a_description_that_changed_after_the_run_began_is_left_out(github, forge, change):
    issue, began = github.open_issue("Title", "Body"), github.now()
    event = about_number(parsed(events.event(github)), Inputs(prompt="Go", issue_number="1"))

    async def seen(seconds):
        setattr(issue, change, began + timedelta(seconds=seconds))
        subject = with_description(event, await forge.thread(1, is_pull=False), began).subject
        return subject.title, subject.body

    assert (await seen(-1), await seen(0)) == (("Title", "Body"), ("", ""))
