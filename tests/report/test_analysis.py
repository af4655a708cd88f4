import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transcripts import Transcript, converging, wandering

from handbell.report.analysis import analyse
from handbell.report.figures import find_patterns, strip
from handbell.report.summary import render_report


def findings(messages):
    return [pattern.finding for pattern in find_patterns(analyse(messages))]


def test_a_wrap_up_adds_turns_and_time_while_its_cost_is_already_the_total():
    transcript = Transcript().deny("Bash", command="make").end("error_max_turns", cost=1, seconds=10)
    run = analyse(transcript.say("So far.").end(cost=1.5, seconds=2).messages)
    assert (run.session_id, run.turns, run.seconds, run.cost_usd, len(run.denials)) == ("s-1", 2, 12, 1.5, 1)
    assert run.tokens.output == 12_000


def test_the_blocks_of_one_response_are_one_turn():
    messages = Transcript().say("Looking.").call("Read").messages
    messages[2]["message"]["id"] = messages[1]["message"]["id"]
    run = analyse(messages)
    assert (run.turns, run.tokens.input) == (1, 1200)


def test_a_subagents_calls_count_but_its_turns_do_not():
    run = analyse(wandering())
    assert (run.turns, sum(call.by_subagent for call in run.calls), run.used["Read"]) == (60, 12, 24)
    assert "Agent" in run.offered and "Task" not in run.offered


def test_the_strip_tells_reading_from_editing_in_the_shell_too():
    run = Transcript().call("Read").call("Write").call("Edit", failed=True)
    for command in ("git log | head", "sed -i s/a/b/ f", "echo a > f", "pytest 2>&1 >/dev/null"):
        run.call("Bash", command=command)
    assert strip(analyse(run.say("Done.").messages), 1) == [
        "read",
        "edit",
        "run",
        "read",
        "edit",
        "edit",
        "run",
        "reply",
    ]


def test_a_run_that_was_killed_still_has_its_denials():
    messages = Transcript().deny("Bash", command="make").messages
    messages.append({"type": "system", "subtype": "permission_denied", "tool_use_id": "toolu_1"})
    run = analyse(messages)
    assert (run.ending, run.cost_usd, run.denials[0].rule) == ("", None, "Bash(make:*)")


def test_a_provider_error_is_no_success_and_no_turn():
    said = {"type": "assistant", "message": {"model": "<synthetic>", "content": "API Error"}}
    run = analyse([said, {"type": "result", "subtype": "success", "is_error": True, "num_turns": 1}])
    assert (run.ending, run.turns) == ("error", 0)


def test_wasteful_patterns_are_named():
    assert findings(converging()) == []
    assert findings(wandering()) == [
        "60 turns without an edit.",
        "21 of the 26 tools offered were never used.",
        "Subagents made 12 of the 72 calls.",
        "The same `Read` call was made 12 times with no edit in between.",
    ]


def test_dead_ends_are_named():
    run = Transcript()
    for step in range(5):
        run.deny("Bash", command=f"make {step}").call("Bash", failed=True, command=f"tox {step}")
    assert findings([*run.end().messages, {"type": "system", "subtype": "compact_boundary"}]) == [
        "5 of the 10 calls failed.",
        "The context filled up and was compacted.",
    ]


def test_a_server_that_did_not_start_is_marked():
    assert analyse(Transcript(servers={"docs": "failed"}).messages).servers == ("docs (failed)",)


def test_running_the_tests_after_each_edit_is_no_repetition():
    run = Transcript()
    for step in range(5):
        run.call("Edit", new_string=step).call("Bash", command="pytest")
    assert findings(run.messages) == []


def test_long_reading_is_blamed_for_not_editing_unless_it_ends_in_a_review():
    run = Transcript(["Read", "Bash"])
    for step in range(30):
        run.call("Read", file_path=step)
    assert findings(run.messages) == ["30 turns without an edit."]
    run.call("Bash", command="gh pr review 1 --comment --body Fine")
    assert findings(run.messages) == []


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places(value[key])


@given(st.data(), st.sampled_from([None, -1, 1e400, 10**400, "", "\ud800", [], [None], {}, {"type": "new"}]))
def test_no_damage_to_a_transcript_stops_the_report(data, damage):
    messages = json.loads(json.dumps(converging()))
    holder, key = data.draw(st.sampled_from(list(places(messages))))
    holder[key] = damage
    report = render_report(analyse(messages), outcome=None, mode="", why="", warnings=(), messages_to_show=messages)
    assert b"handbell" in report.encode()


@pytest.mark.parametrize("messages", [[], [{"type": "rate_limit_event"}]])
def test_an_empty_transcript_counts_nothing(messages):
    run = analyse(messages)
    assert (run.turns, run.cost_usd, run.session_id, run.denials) == (0, None, "", ())
