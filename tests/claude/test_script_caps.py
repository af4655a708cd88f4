from types import SimpleNamespace

import pytest

from handbell.checks.permission import Capped, Permission
from handbell.claude.settings import parse_caps
from handbell.domain.errors import Problem
from handbell.domain.plan import Limits


def test_every_call_in_a_command_counts_and_a_refused_command_costs_nothing():
    permission = Permission(SimpleNamespace(limits=Limits(None, None, parse_caps('{"a.sh": 2, "never.sh": 0}'))))

    def runs(command):
        try:
            permission.spend(command)
        except Capped:
            return False
        return True

    commands = ["./a.sh; never.sh", "./a.sh 1", "./a.sh 2; ./a.sh 3", "ls", "./a.sh 2", "./a.sh 3"]
    assert list(filter(runs, commands)) == ["./a.sh 1", "ls", "./a.sh 2"]


@pytest.mark.parametrize("text", ["a.sh=2", "[2]", '{"a.sh": "two"}', '{"a.sh": -1}', '{"a.sh": true}', '{"": 1}'])
def test_a_cap_that_cannot_be_read_is_not_ignored(text):
    with pytest.raises(Problem, match="CLAUDE_CODE_SCRIPT_CAPS"):
        parse_caps(text)
