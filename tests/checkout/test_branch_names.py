import subprocess
from dataclasses import replace
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handbell.checkout.revisions import branch_name, is_own_branch
from handbell.domain.errors import Problem
from handbell.domain.inputs import Inputs
from handbell.domain.thread import GHOST, Subject

ISSUE = Subject(number=7, is_pull=False, title="Fix: the parser's (new) crash, again", body="", author=GHOST)
EVERYTHING = Inputs(branch_name_template="{{prefix}}{{label}}/{{ entityNumber }}-{{description}}-{{sha}}")


def name(inputs, subject=ISSUE):
    return branch_name(inputs, subject, datetime(2025, 3, 4, 5, 6), "0123456789abcdef")


def test_the_default_name_and_a_template():
    assert name(Inputs()) == "claude/issue-7-20250304-0506"
    labeled = replace(ISSUE, labels=("Needs Work!",))
    assert name(EVERYTHING, labeled) == "claude/needs-work/7-fix-the-parsers-new-crash-01234567"


def test_an_unknown_variable_is_named():
    with pytest.raises(Problem, match="`number`"):
        name(Inputs(branch_name_template="{{number}}"))


@given(st.text(), st.text())
def test_any_title_gives_a_name_that_is_known_again_for_this_issue_only(title, label):
    made = name(EVERYTHING, replace(ISSUE, title=title, labels=(label,)))
    assert is_own_branch(made, EVERYTHING, ISSUE) and is_own_branch(f"{made}-2", EVERYTHING, ISSUE)
    assert not is_own_branch(made, EVERYTHING, replace(ISSUE, number=8))


@given(
    st.lists(st.sampled_from(["a", "é", "(", "/a", ".", ".lock", "@", "{", " ", "~", "\\"]), max_size=4).map("".join)
)
def test_a_name_is_refused_exactly_when_git_refuses_it(text):
    git_refuses = subprocess.run(["git", "check-ref-format", f"refs/heads/x{text}"], check=False).returncode != 0
    try:
        name(Inputs(branch_name_template=f"x{text}"))
    except Problem:
        assert git_refuses
    else:
        assert not git_refuses
