import pytest

from handbell.domain.errors import Problem
from handbell.domain.inputs import Inputs
from handbell.runner.inputs import PREFIX, given_inputs, parse_inputs


def read(**texts):
    return parse_inputs(given_inputs({PREFIX + name.upper(): text for name, text in texts.items()}))


def test_blank_inputs_have_their_defaults():
    assert read(trigger_phrase=" ", include_fix_links="", timeout_minutes="\n") == Inputs()


def test_inputs_are_read_as_people_type_them():
    typed = read(
        prompt="\ufeffOne\r\nTwo\r\n",
        dry_run=" True ",
        allowed_bots="a, b,\r\n\r\nc",
        review_verdicts="Request-Changes",
        timeout_minutes="2.5",
    )
    assert typed == Inputs(
        prompt="One\nTwo",
        dry_run=True,
        allowed_bots=("a", "b", "c"),
        review_verdicts=("request_changes",),
        timeout_minutes=2.5,
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [("dry_run", "ture"), ("bypass_relay", "all"), *(("timeout_minutes", text) for text in ("0", "nan", "soon"))],
)
def test_a_wrong_value_is_named_with_its_input(name, text):
    with pytest.raises(Problem, match=f"`{name}`.*'{text}'"):
        read(**{name: text})
