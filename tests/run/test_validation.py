from dataclasses import replace
from pathlib import Path

import pytest

from handbell.claude.args import ClaudeArgs
from handbell.domain.inputs import Inputs
from handbell.events.parse import parse_event
from handbell.events.request import Request, choose_mode
from handbell.rehearsal import events

INPUTS = Inputs(prompt="Review it", track_progress=True, skip_unchanged=True)


@pytest.mark.parametrize(
    ("arrange", "is_summary", "may_skip"),
    [
        pytest.param(lambda github, pull: events.happened(github, pull, "synchronize"), True, True, id="push"),
        pytest.param(lambda github, pull: events.happened(github, pull, "ready_for_review"), True, False, id="ready"),
        pytest.param(lambda github, pull: events.labeled(github, pull, "claude"), False, False, id="label"),
        pytest.param(lambda github, pull: events.mention(github, "@claude again", pull), False, False, id="mention"),
        pytest.param(lambda github, pull: events.mention(github, "/review", pull), False, False, id="comment"),
    ],
)
def test_what_a_person_asks_is_neither_skipped_nor_folded(github, job, arrange, is_summary, may_skip):
    delivery = arrange(github, github.open_pull({"new.py": ""}))
    event = parse_event(delivery.name, delivery.payload, delivery.actor)
    places = {"claude": Path(), "directory": Path(), "root": None}
    request = Request(inputs=INPUTS, args=ClaudeArgs(), event=event, mode=choose_mode(event, INPUTS), **places)
    assert (request.is_summary, request.may_skip(job)) == (is_summary, may_skip)
    assert not request.may_skip(replace(job, environment={"GITHUB_RUN_ATTEMPT": "2"}))
