"""The note that one click would start the tests."""

from dataclasses import replace

import pytest

from handbell.delivery.pull_request import holds_ci

ONLY_MENTIONS = """on: [issue_comment, pull_request_review, pull_request_target]  # not pull_request
jobs:
  claude:
    if: github.event.issue.pull_request || github.event_name == 'pull_request'
"""


@pytest.fixture
def holds(job, tmp_path):
    def holds(workflow, server="https://github.com", token=job.token):
        (tmp_path / ".github/workflows").mkdir(parents=True)
        (tmp_path / ".github/workflows/ci.yml").write_text(workflow)
        return holds_ci(replace(job, server_url=server), token, tmp_path)

    return holds


@pytest.mark.parametrize("workflow", ["on: pull_request", "on: [push, pull_request]", "on:\r\n  pull_request:\r\n"])
def test_a_workflow_for_pull_requests_is_held(holds, workflow):
    assert holds(workflow)


@pytest.mark.parametrize("workflow", ["on: push", ONLY_MENTIONS])
def test_without_such_a_workflow_nothing_is_held(holds, workflow):
    assert not holds(workflow)


@pytest.mark.parametrize("other", [{"token": "an-app-token"}, {"server": "https://github.example.com"}])
def test_nothing_is_held_for_an_app_or_on_enterprise_server(holds, other):
    assert not holds("on: pull_request", **other)
