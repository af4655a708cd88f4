from dataclasses import replace

import pytest

from handbell.conversation.mentions import served_kinds


@pytest.mark.parametrize(
    ("workflow", "kinds"),
    [
        ("on: [issue_comment, pull_request_review]", {"comment", "review"}),
        ("on:\r\n  pull_request_review_comment:\r\n", {"inline"}),
        ("on:\n  issue_comment:  # not pull_request_review\n  # pull_request_review_comment:\n", {"comment"}),
    ],
)
def test_a_run_takes_the_kinds_of_post_that_start_its_workflow(job, tmp_path, workflow, kinds):
    (tmp_path / ".github/workflows").mkdir(parents=True)
    (tmp_path / ".github/workflows/claude.yml").write_text(workflow)
    assert served_kinds(replace(job, workspace=tmp_path)) == kinds
