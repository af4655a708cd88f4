import pytest
from hypothesis import given
from hypothesis import strategies as st

from handbell.cli.expressions import complete, may_hold, substitute, substitute_or_unset

ISSUE = complete({"labels": [{"name": "bug"}, {"name": "né"}]})
CONTEXT = {"github": {"event_name": "issues", "event": {"issue": ISSUE}}, "inputs": None}


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ("github.event_name == 'ISSUES'", "true"),
        ("github['EVENT_NAME'] != 'issues'", "false"),
        ("inputs.turns || 20", "20"),
        ("github.event_name == 'push' && 'a' || 'it''s }}'", "it's }}"),
        ("secrets.KEY && false || 'known'", "known"),
        ("!(1 < 2)", "false"),
        ("join(github.event.issue.labels.*.name, '+')", "bug+né"),
        ("contains(github.event.issue.assignees.*.login, 'bob')", "false"),
        ("github.event.issue.labels[1].color || toJSON(github.event.issue.labels[1])", '{\n  "name": "né"\n}'),
        ("fromJSON('{}').label || toJSON(inputs.turns)", "null"),
        ("""contains(fromJSON('["push", "issues"]'), github.event_name)""", "true"),
        ("format('{{{0}}}', startsWith(github.event_name, 'iss'))", "{true}"),
    ],
)
def test_what_can_be_known_is_filled_in(expression, text):
    assert substitute(f"<${{{{ {expression} }}}}>", CONTEXT) == f"<{text}>"


@pytest.mark.parametrize(
    "expression",
    [
        "secrets.KEY",
        "vars.MODEL || 'opus'",
        "vars.X && 'a' || 'b'",
        "vars.X && ''",
        "toJSON(github)",
        "hashFiles('a')",
        "1 +",
        "(",
    ],
)
def test_the_rest_is_left_as_it_stands(expression):
    text = f"${{{{ {expression} }}}}"
    assert substitute(text, CONTEXT) == text


def test_settling_takes_the_unknown_as_unset_and_names_it():
    unknown = ["${{ vars.MODEL || 'opus' }}", "${{ hashFiles('a') }}"]
    assert substitute_or_unset(" ".join([*unknown, "${{ github.event_name }}"]), CONTEXT) == ("opus  issues", unknown)


@pytest.mark.parametrize(
    ("condition", "holds"),
    [
        ("", True),
        ("failure() || github.event_name == 'push'", True),
        ("${{ !github.event.draft }}", True),
        ("${{ github.event_name }} is text", True),
        ("contains(github.event.comment.body, 'x') && github.event_name == 'push'", False),
        ("${{ false }}\n", False),
    ],
)
def test_a_condition_is_false_only_when_that_is_certain(condition, holds):
    assert may_hold(condition, CONTEXT) == holds


@given(st.lists(st.sampled_from(["github", "inputs", "format", "fromJSON", "'{0}'", "'[1]'", "&&", "==", *".()[],!1"])))
def test_any_expression_gives_text(tokens):
    assert isinstance(substitute(f"${{{{ {' '.join(tokens)} }}}}", CONTEXT), str)
