"""Everyday gh commands, which an agent runs in a rehearsal as it would on GitHub."""

import json
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from handbell.rehearsal.bare import git_variables
from handbell.rehearsal.server import LocalServer

pytestmark = pytest.mark.needs_gh


@pytest.fixture
def gh(github):
    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        server = LocalServer(github.app, socket.create_server(f"{folder}/socket", family=socket.AF_UNIX))
        Path(folder, "config.yml").write_text(json.dumps({"version": "1", "http_unix_socket": f"{folder}/socket"}))
        env = git_variables() | {"HOME": folder, "GH_CONFIG_DIR": folder, "GH_ENTERPRISE_TOKEN": github.issue_token()}
        env |= {"GH_HOST": "127.0.0.1", "GH_REPO": github.name, "GH_NO_UPDATE_NOTIFIER": "1", "GH_TELEMETRY": "false"}

        def gh(*args, cwd=folder):
            done = subprocess.run(["gh", *args], cwd=cwd, env=env, capture_output=True, text=True, timeout=30)
            assert done.returncode == 0, done.stderr
            return done.stdout

        yield gh
        server.stop()


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("issue view 1", "It crashes."),
        ("issue view 1 --comments", "Here too."),
        ("issue list --json title --jq [.[].title]", '["Crash"]'),
        ("issue list --state all --search typo --json number --jq [.[].number]", "[2]"),
        ("label list", "enhancement"),
    ],
)
def test_issues_are_read(github, gh, command, shown):
    github.comment(github.open_issue("Crash", "It crashes.", labels=["bug"]), "Here too.")
    github.open_issue("Typo", state="closed")
    assert shown in gh(*command.split())


def test_issues_are_written(github, gh):
    gh("issue", "create", "--title", "Crash", "--body", "It crashes.", "--label", "question")
    gh("issue", "edit", "1", "--add-label", "bug", "--remove-label", "question", "--title", "Crash on start")
    gh("issue", "comment", "1", "--body", "Confirmed.")
    gh("issue", "close", "1")
    issue = github.issue(1)
    assert (issue.title, issue.body, issue.labels, issue.state) == ("Crash on start", "It crashes.", ["bug"], "closed")
    assert [post.body for post in github.posts_on(issue)] == ["Confirmed."]


@pytest.mark.parametrize(
    ("command", "shown"),
    [
        ("pr view 1", "It was missing."),
        ("pr view feature --comments", "Fine."),
        ("pr diff 1", "+x = 1"),
        ("pr list", "Add x"),
        (
            "pr view 1 --json files,commits,headRefOid,statusCheckRollup,reviews,author --jq [.files[].path]",
            '["new.py"]',
        ),
        ("api repos/{owner}/{repo}/pulls/1/files --jq [.[].filename]", '["new.py"]'),
    ],
)
def test_pull_requests_are_read(github, gh, command, shown):
    github.review(github.open_pull({"new.py": "x = 1\n"}, "Add x", "It was missing."), "Fine.", "APPROVE", by="bob")
    assert shown in gh(*command.split())


def test_pull_requests_are_written(github, gh, clone):
    github.commit({"new.py": "x = 1\n"}, branch="feature")
    url = gh("pr", "create", "--head", "feature", "--title", "Add x", "--body", "Why not.", cwd=clone().path)
    gh("pr", "comment", "1", "--body", "Ready.")
    gh("pr", "review", "1", "--comment", "--body", "Looks right.")
    gh("pr", "edit", "1", "--add-label", "bug", "--body", "Because.")
    assert url == f"{github.html_url}/pull/1\n"
    assert (github.pull(1).labels, github.pull(1).body) == (["bug"], "Because.")
    assert [(post.kind, post.body) for post in github.posts] == [("comment", "Ready."), ("review", "Looks right.")]
