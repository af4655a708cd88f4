import pytest

from handbell.agent.startup import check_model
from handbell.claude.project import Command
from handbell.conversation.commands import is_only_stop, is_stop, needs_no_model, read_commands
from handbell.domain.errors import Problem


@pytest.mark.parametrize(
    "words", ["stop", "Stop!", ", STOP.", ":\u00a0stop\r\n", "stop <!-- why -->", "please stop", "stop now!"]
)
def test_stop_may_be_typed_in_any_way(words):
    assert is_stop(words) and is_only_stop(words)


@pytest.mark.parametrize(
    "mark", [", ", ",", ". ", "... ", "! ", " - ", " -- ", "\N{EM DASH}", "\n", " \r\n\r\n", " now, "]
)
def test_more_words_may_follow_stop_after_punctuation(mark):
    assert is_stop(f"Stop{mark}do not push") and not is_only_stop(f"Stop{mark}do not push")


@pytest.mark.parametrize(
    "words",
    [
        "stop the worker, please",
        "`stop`",
        "stopped",
        "stop.py fails",
        "stop-words stay",
        "stop --force fails",
        "stop ./run.sh",
        "stop nowhere",
        "/stopwatch",
    ],
)
def test_a_request_may_begin_with_the_word_stop(words):
    assert not is_stop(words)


@pytest.mark.parametrize("words", ["/help", "/model opus /cost", "/effort turbo fix it", "/effort"])
def test_what_handbell_answers_itself_needs_no_model(words):
    assert needs_no_model(words) and not needs_no_model(f"/effort low explain {words}")


@pytest.mark.parametrize(
    ("words", "given", "rest"),
    [
        ("/plan fix it", {"plan": ""}, "fix it"),
        (", /MODEL  Sonnet, /Effort\nlow /plan", {"model": "sonnet", "effort": "low", "plan": ""}, ""),
        ("/model /effort low", {"model": "", "effort": "low"}, ""),
        ("/model opus /review 12", {"model": "opus"}, "/review 12"),
        ("/model=opus /effort = low fix", {"model": "opus", "effort": "low"}, "fix"),
        ("/cost?", {"cost": ""}, ""),
        ("/planet", {}, "/planet"),
        ("fix /plan", {}, "fix /plan"),
    ],
)
def test_commands_are_read_from_the_start(words, given, rest):
    assert read_commands(words, ()) == (given, rest)


@pytest.mark.parametrize("name", ["plan", "a-plugin:plan"])
def test_a_command_of_the_same_name_wins(name):
    assert read_commands("/effort low /Plan this", [Command(name)]) == ({"effort": "low"}, "/plan this")


def report(available, applied="claude-opus-5"):
    return {"effective": {} if available is None else {"availableModels": available}, "applied": {"model": applied}}


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("sonnet[1m]", report(None)),
        ("us.anthropic.claude-haiku-4-5-20251001-v1:0", report(None)),
        ("claude-sonnet-4-5", report(["sonnet"])),
        ("sonnet", report(["claude-sonnet-5"], "claude-sonnet-5")),
        ("our-gateway-model", report(["our-gateway-model"])),
    ],
)
def test_a_model_that_may_be_chosen(name, answer):
    assert check_model(name, answer) is None


@pytest.mark.parametrize(
    ("name", "available"), [("sonet", None), ("--bare", None), ("opus", ["sonnet"]), ("best", ["opus"]), ("opus", [])]
)
def test_any_other_model_is_named(name, available):
    with pytest.raises(Problem, match=f"`{name}`"):
        check_model(name, report(available))
