import pytest

from handbell.agent.hooks import Allowance
from handbell.claude.script_caps import parse_caps
from handbell.domain.errors import Problem


def test_every_call_in_a_command_counts_and_a_refused_command_costs_nothing():
    allowance = Allowance(parse_caps('{"a.sh": 2, "never.sh": 0}'))
    commands = ["./a.sh; never.sh", "./a.sh 1", "./a.sh 2; ./a.sh 3", "ls", "./a.sh 2", "./a.sh 3"]
    assert [allowance.spend(command) for command in commands] == ["never.sh", "", "a.sh", "", "", "a.sh"]


@pytest.mark.parametrize("text", ["a.sh=2", "[2]", '{"a.sh": "two"}', '{"a.sh": -1}', '{"a.sh": true}', '{"": 1}'])
def test_a_cap_that_cannot_be_read_is_not_ignored(text):
    with pytest.raises(Problem, match="CLAUDE_CODE_SCRIPT_CAPS"):
        parse_caps(text)
