import pytest
from hypothesis import given
from hypothesis import strategies as st

from handbell.domain.policy import PushPolicy
from handbell.domain.write import Move, Write
from handbell.policy.writes import State, judge

HOME, OTHER = "acme/widgets", "acme/docs"
TAG_MODE = PushPolicy(scope="working_branch", working_branch="work", default_branch="main")
AGENT_MODE = PushPolicy(scope="any_branch", default_branch="main")
KINDS = ("create", "forward", "force", "delete")


def objection(policy, move, *, home, default_branch, created):
    state = State(
        home=home, secrets_in=lambda _: (), default_branches={move.repository: default_branch}, created=created
    )
    return judge(Write("git push", kind="push", moves=(move,)), policy, state).reason


def allowed(policy, ref, repository=HOME, default_branch="main", created=()):
    known = {"home": HOME, "default_branch": default_branch, "created": created}
    return [kind for kind in KINDS if not objection(policy, Move(kind, repository, ref), **known)]


@pytest.mark.parametrize(
    ("repository", "ref", "kinds"),
    [
        (HOME, "refs/heads/work", ["create", "forward"]),
        (HOME, "refs/heads/main", ["create"]),
        (HOME, "refs/heads/Work", ["create"]),
        (HOME, "refs/heads/féature/#1%", ["create"]),
        (OTHER, "refs/heads/work", ["create"]),
        (HOME, "refs/tags/v1", []),
        (HOME, "refs/notes/commits", []),
        (HOME, "refs/heads/heads/main", []),
        (HOME, "refs/heads/refs/heads/main", []),
        (HOME, "refs/heads/HEAD", []),
        (HOME, "refs/heads/main~0", []),
        (HOME, "work", []),
    ],
)
def test_tag_mode(repository, ref, kinds):
    assert allowed(TAG_MODE, ref, repository) == kinds


def test_a_branch_that_the_run_made_is_its_own_in_that_repository_only():
    created = {(HOME, "refs/heads/side")}
    assert allowed(TAG_MODE, "refs/heads/side", created=created) == list(KINDS)
    assert allowed(TAG_MODE, "refs/heads/side", OTHER, created=created) == ["create"]


def test_agent_mode_spares_only_each_repositorys_default_branch():
    assert allowed(AGENT_MODE, "refs/heads/main") == ["create", "forward"]
    assert allowed(AGENT_MODE, "refs/heads/trunk", OTHER, "trunk") == ["create", "forward"]
    assert allowed(AGENT_MODE, "refs/heads/main", OTHER, "trunk") == list(KINDS)
    assert allowed(AGENT_MODE, "refs/tags/main") == list(KINDS)


def test_any_branch_may_be_the_default_one_when_that_is_unknown():
    assert allowed(AGENT_MODE, "refs/heads/side", OTHER, "") == ["create", "forward"]


def test_history_cannot_be_rewritten_with_a_replacement():
    assert allowed(AGENT_MODE, f"refs/replace/{'a' * 40}") == []


def test_a_refusal_names_what_is_allowed():
    reason = objection(TAG_MODE, Move("forward", HOME, "refs/heads/main"), home=HOME, default_branch="", created=())
    assert "push to work or to a new branch" in reason


@given(st.text().map("refs/heads/{}".format) | st.text(), st.sampled_from([HOME, OTHER]))
def test_tag_mode_loses_no_history_and_a_read_only_run_moves_nothing(ref, repository):
    assert not {"force", "delete"} & set(allowed(TAG_MODE, ref, repository))
    assert allowed(PushPolicy(), ref, repository) == []
