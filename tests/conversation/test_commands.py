import pytest

from handbell.agent.startup import check_model
from handbell.claude.project import Command
from handbell.conversation.commands import is_stop, read_commands
from handbell.domain.errors import Problem


@pytest.mark.parametrize("words", ["stop", "Stop!", ", STOP.", ":\u00a0stop\r\n", "stop <!-- why -->"])
def test_stop_may_be_typed_in_any_way(words):
    assert is_stop(words)


@pytest.mark.parametrize("words", ["stop the worker", "stop, do not push", "`stop`", "stopped", "/stop"])
def test_more_than_stop_is_a_request(words):
    assert not is_stop(words)


@pytest.mark.parametrize(
    ("words", "given", "rest"),
    [
        ("/plan fix it", {"plan": ""}, "fix it"),
        (", /MODEL  Sonnet, /Effort\nlow /plan", {"model": "sonnet", "effort": "low", "plan": ""}, ""),
        ("/model /effort low", {"model": "", "effort": "low"}, ""),
        ("/model opus /review 12", {"model": "opus"}, "/review 12"),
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
