import json

import pytest

from handbell.agent import transcript as module
from handbell.agent.transcript import Transcript


def said(text, message_id, **more):
    return {"type": "assistant", "message": {"id": message_id, "content": [{"type": "text", "text": text}]}, **more}


@pytest.fixture
def transcript(tmp_path, log):
    transcript = Transcript(tmp_path / "execution.json", log)
    yield transcript
    transcript.close(None)


def stored(transcript):
    return json.loads(transcript.path.read_bytes())


def test_the_file_is_valid_after_each_message_and_ends_with_the_verdict(transcript):
    verdict, wrap_up = {"type": "result", "subtype": "error_max_turns"}, {"type": "result", "subtype": "success"}
    transcript.add(said("One", "a"))
    assert stored(transcript) == [said("One", "a")]
    for message in (verdict, said("Two", "b"), wrap_up):
        transcript.add(message)
    transcript.close(verdict)
    assert stored(transcript)[1:] == [said("Two", "b"), wrap_up, verdict]


def test_the_answer_is_the_last_whole_message_and_never_a_subagents(transcript):
    for message in (said("Old", "a"), said("One", "b"), said("Two", "b"), said("Sub", "c", parent_tool_use_id="t")):
        transcript.add(message)
    assert (transcript.answer, transcript.turns) == ("One\n\nTwo", 2)


def test_past_the_limit_only_results_are_kept(transcript, log, monkeypatch):
    monkeypatch.setattr(module, "SIZE_LIMIT", 10)
    for message in (said("One", "a"), said("Two", "b"), {"type": "result"}):
        transcript.add(message)
    transcript.close(None)
    assert (stored(transcript), transcript.answer, len(log.warnings)) == (
        [said("One", "a"), {"type": "result"}],
        "Two",
        1,
    )
