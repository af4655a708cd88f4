import pytest
from hypothesis import given
from hypothesis import strategies as st

from handbell.domain.errors import Problem
from handbell.tools.custom.declared import DEFAULT_TIMEOUT_SECONDS, parse_tools_input

GREET = "- identifier: greet\n  description: Greet.\n  run: echo hello\n"


@pytest.mark.parametrize("text", ["", " \n", "# none yet\n", "[]"])
def test_an_empty_input_has_no_tools(text):
    assert parse_tools_input(text) == []


def test_text_is_read_the_same_however_it_was_saved():
    assert parse_tools_input("\ufeff\r\n" + GREET.replace("\n", "  \r\n")) == parse_tools_input(GREET)


def test_values_stay_as_they_were_written():
    [entry] = parse_tools_input(
        "- identifier: 404\n  description: no\n  run: true\n  env: {PIN: 0123, DEBUG: true, UNSET: }\n"
        "  params: {properties: {on: {enum: [yes, 2024-01-01, 3, false]}}}"
    )
    assert (entry.identifier, entry.description, entry.run) == ("404", "no", "true")
    assert entry.env == {"PIN": "0123", "DEBUG": "true", "UNSET": ""}
    assert entry.params == {"properties": {"on": {"enum": ["yes", "2024-01-01", 3, False]}}}


def test_a_key_that_an_expression_left_blank_has_its_default():
    [entry] = parse_tools_input(GREET + "  enabled:\n  timeout: ''\n  env:\n  params:\n")
    assert (entry.enabled, entry.timeout, entry.env, entry.params) == (True, DEFAULT_TIMEOUT_SECONDS, {}, {})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("identifier: a", "line 1: it is not a list"),
        (GREET + "- just text", "line 4: the entry is not a mapping"),
        (GREET + GREET, "line 4: `greet` is there twice"),
        (GREET + "  comand: x", "`comand`: Extra inputs"),
        (GREET + "  timeout: -1", "`timeout`: .* greater than 0"),
        (GREET + "  env: {A B: c}", "`env.A B"),
        (GREET + "  params: {name: {type: string}}", "not the JSON Schema of an object"),
        (GREET + "  params: {properties: {name: {type: text}}}", r"at \$.properties.name.type"),
        (GREET + " run: [", "not valid YAML at line 4"),
        (GREET + "\x07", "control character"),
        ("- identifier: two words", "`identifier`: String should match"),
        ("- {identifier: a, run: b}", "no `description`"),
        ("- {identifier: a, params: {type: object}}", "`params` but no `run`"),
    ],
)
def test_a_mistake_is_named_with_its_place(text, expected):
    with pytest.raises(Problem, match=expected):
        parse_tools_input(text)


@pytest.mark.parametrize("env", ['{KEY: "hunter2}', "{KEY: [hunter2]}", "hunter2", "{KEY: *hunter2}"])
def test_no_message_quotes_a_value(env):
    with pytest.raises(Problem) as raised:
        parse_tools_input(f"{GREET}  env: {env}")
    assert "hunter2" not in str(raised.value)


@pytest.mark.property
@given(st.lists(st.sampled_from([GREET, "  params: ", "  env: ", "type", "!!int ", *"-:{}[]&*a1,?|' \n"])).map("".join))
def test_any_text_gives_entries_or_a_problem(text):
    try:
        assert all(entry.identifier for entry in parse_tools_input(text))
    except Problem as problem:
        assert "`tools`" in problem.cause
