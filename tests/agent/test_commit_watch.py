import pytest

from handbell.agent.commit_watch import CommitWatch
from handbell.claude.calls import ToolCall


def shell(command):
    return ToolCall(tool="Bash", arguments={"command": command}, turn=0)


@pytest.fixture
def watch():
    return CommitWatch("feature", by_api=False)


@pytest.mark.parametrize(
    ("command", "by", "counts"),
    [
        ("git push origin HEAD", "hook", True),
        ("git push -u origin feature 2>&1 | tail -3", "rule", True),
        ("git add -A && git commit -m 'Fix it'", "rule", True),
        ("make && git commit -m Fix", "hook", True),
        ("make && git commit -m Fix", "rule", False),
        ("git push --force origin HEAD", "hook", False),
        ("git push origin HEAD:main", "rule", False),
        ("git commit --no-verify -m Fix", "hook", False),
        ("git push origin HEAD", "", False),  # no rule allows it
    ],
)
def test_only_the_refusal_of_what_handbell_itself_would_do_counts(watch, command, by, counts):
    watch.refused(shell(command), by=by)
    assert bool(watch.denial) == counts


def test_a_refusal_stands_until_the_same_action_runs(watch):
    watch.refused(shell("git push"), by="hook")
    watch.ran(shell("git commit -m More"))
    assert watch.denial == "A hook refused the agent's `git push`."
    watch.ran(shell("git push origin HEAD"))
    assert watch.denial == ""


@pytest.mark.parametrize("kind", ["deny", "ask"])
def test_a_rule_of_managed_settings_counts_without_any_call(watch, kind):
    settings = {"permissions": {kind: ["Bash(git push --force:*)", "Bash(git push origin feat*)"]}}
    watch.read_settings({"sources": [{"source": "policySettings", "settings": settings}]})
    assert "`Bash(git push origin feat*)`" in watch.denial
