import pytest

from handbell.checkout.clone import is_fork_code
from handbell.domain.thread import GHOST, Event, PullRequest, UpstreamRun


@pytest.mark.parametrize(
    ("is_fork", "is_merged", "expected"), [(True, False, True), (True, True, False), (False, False, False)]
)
async def test_a_forks_pull_request_counts_until_it_is_merged(job, is_fork, is_merged, expected):
    pull = PullRequest(
        head_ref="fix", head_sha="", base_ref="main", is_open=False, is_merged=is_merged, is_fork=is_fork
    )
    assert await is_fork_code(job, Event(name="pull_request", actor=GHOST), pull, None) == expected


@pytest.mark.parametrize(("repository", "expected"), [("mallory/widgets", True), ("", True), ("Acme/Widgets", False)])
async def test_a_workflow_run_counts_unless_its_code_is_the_repositorys(job, repository, expected):
    upstream = UpstreamRun(actor=GHOST, head_sha="", head_repository=repository)
    assert await is_fork_code(job, Event(name="workflow_run", actor=GHOST, upstream=upstream), None, None) == expected
