from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given
from hypothesis import strategies as st

from handbell.domain.rules import Rule, read_rule, split_rules

NAMES = st.from_regex(r"[A-Z][a-z]{1,5}X", fullmatch=True)
SCOPES = st.recursive(
    st.text("ab *:,'\"-\n"), lambda inner: st.tuples(inner, inner).map("%s(%s)".__mod__), max_leaves=4
)
RULES = NAMES | st.tuples(NAMES, SCOPES).map("%s(%s)".__mod__)


@given(st.lists(RULES, unique=True), st.sampled_from([",", " ", ", ", ",\n  "]))
def test_a_list_splits_into_the_rules_it_was_made_of(rules, separator):
    assert split_rules([separator.join(rules)]) == tuple(rules)
    assert [str(Rule.parse(rule)) for rule in rules] == rules


@given(st.text())
def test_a_rule_that_was_cut_short_never_covers_the_whole_tool(scope):
    assert not Rule.parse(f"Bash({scope}x").covers_tool("Bash")


@pytest.mark.parametrize(
    ("rule", "covers"),
    [
        *((rule, True) for rule in ("Bash", "Bash(*)", "Bash(git:*)", "Bash(git push *)", "Bash(git * HEAD)", "*")),
        *((rule, False) for rule in ("Bash(git push)", "Bash(git push -f:*)", "Bash(gi:*)", "Bash(:*)", "Read")),
    ],
)
def test_which_rules_cover_a_command(rule, covers):
    assert Rule.parse(rule).covers_command("git push origin HEAD") == covers


@pytest.mark.parametrize(
    ("path", "rule"),
    [
        (PurePosixPath("/tmp/test output"), "Read(//tmp/test output)"),
        (PurePosixPath("/tmp/*[a](1).log"), r"Read(//tmp/\*\[a\]\(1\).log)"),
        (PureWindowsPath(r"D:\a\_temp"), "Read(//d/a/_temp)"),
        (PurePosixPath("/tmp/a),Bash,b"), None),
        (PurePosixPath("/tmp/????"), None),
    ],
)
def test_a_read_rule_opens_one_path_and_no_more(path, rule):
    assert read_rule(path) == rule
