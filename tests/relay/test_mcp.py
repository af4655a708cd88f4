import shlex
import sys
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

import pytest

from handbell.domain.errors import Problem
from handbell.domain.ledger import Published, Pushed, Refused, Withheld
from handbell.domain.tool import ToolError
from handbell.domain.write import Move
from handbell.forge.github.classify_mcp import classify
from handbell.relay.container import Container

HOME = {"owner": "acme", "repo": "widgets"}
FILE = HOME | {"path": "x", "message": "Add", "content": "eA=="}
STAND_IN = f'exec {shlex.join([sys.executable, "-IS", str(Path(__file__).with_name("docker.py"))])} "$@"'


@pytest.fixture
def serve(tmp_path):
    @asynccontextmanager
    async def serve(agent, docker=STAND_IN):
        if docker:
            (tmp_path / "docker").write_text(f"#!/bin/sh\n{docker}\n")
            (tmp_path / "docker").chmod(0o755)
        agent.relay.processes.env.update(PATH=str(tmp_path), HOME=str(tmp_path))
        async with AsyncExitStack() as cleanup:
            yield {tool.name: tool.call for tool in await Container(agent.relay, cleanup).tools()}

    return serve


async def test_tools_work_with_a_token_that_the_docker_command_does_not_show(github, job, start, serve, tmp_path):
    issue, agent = github.open_issue("Crash"), await start()
    async with serve(agent) as tools:
        assert "Crash" in await tools["get_issue"](HOME | {"issue_number": issue.number})
        await tools["add_issue_comment"](HOME | {"issue_number": issue.number, "body": f"Use {job.token}"})
    assert github.posts_on(issue)[0].body == "Use [REDACTED_GITHUB_TOKEN]"
    assert agent.ledger.last(Published).url.startswith(job.repository_url)
    shown = (tmp_path / "docker.log").read_text()
    assert ("'run', '-i', '--rm'" in shown, job.token in shown) == (True, False)


async def test_the_push_policy_holds(github, start, serve):
    github.commit({"a": "1"}, branch="work")
    agent = await start()
    detours = [{"path": "../git/refs/heads/main"}, {"path": "x?branch=main"}, {"repo": "widgets/contents/y?"}]
    async with serve(agent) as tools:
        for arguments in ({}, {"branch": "main"}, *(each | {"branch": "work"} for each in detours)):
            with pytest.raises(ToolError):
                await tools["create_or_update_file"](FILE | arguments)
        with pytest.raises(ToolError, match="cannot tell"):
            await tools["rewrite_history"](HOME)
        assert (github.writes, len(agent.ledger.all(Refused))) == ([], 6)
        await tools["create_or_update_file"](FILE | {"branch": "work"})
    assert agent.ledger.all(Pushed) == [Pushed("acme/widgets", "refs/heads/work", github.git.refs()["work"])]


async def test_a_dry_run_withholds_writes(github, start, serve):
    agent = await start(dry_run=True)
    async with serve(agent) as tools:
        await tools["add_issue_comment"](HOME | {"issue_number": 1, "body": "Hi"})
    assert (github.writes, agent.ledger.all(Withheld)) == ([], [Withheld("mcp__github__add_issue_comment", "Hi")])


async def test_the_server_starts_again_with_a_renewed_token(github, start, serve, renewing):
    issue = github.open_issue()
    async with serve(await start(credential=renewing)) as tools:
        github.expire()
        await tools["add_issue_comment"](HOME | {"issue_number": issue.number, "body": "Hi"})
    assert [write.status for write in github.writes] == [401, 201]


@pytest.mark.parametrize(
    ("docker", "cause"), [("", "no `docker` command"), ("echo No daemon >&2; exit 1", "No daemon")]
)
async def test_a_server_that_cannot_start_is_a_problem(start, serve, docker, cause):
    with pytest.raises(Problem, match=cause):
        async with serve(await start(), docker):
            pass


@pytest.mark.parametrize(
    ("tool", "arguments", "moves"),
    [
        ("create_branch", {"branch": "new"}, (Move("create", "acme/widgets", "refs/heads/new"),)),
        ("push_files", {"branch": "main", "files": []}, (Move("forward", "acme/widgets", "refs/heads/main"),)),
        ("update_pull_request_branch", {"pullNumber": 7.0}, (Move("forward", "acme/widgets", pull=7),)),
        ("update_issue", {"body": "See ../docs"}, ()),
        ("add_comment_to_pending_review", {"path": "a.py"}, ()),
        ("merge_pull_request", {}, ()),
        ("run_workflow", {"ref": "main"}, ()),
        ("actions_run_trigger", {"method": "run_workflow", "ref": "main"}, ()),
        ("sub_issue_write", {"method": "add"}, ()),
        ("mark_all_notifications_read", {}, ()),
        ("add_repository_to_list", {}, ()),
    ],
)
def test_what_each_tool_moves(tool, arguments, moves):
    write = classify(tool, HOME | arguments)
    assert (write.objection, write.moves) == ("", moves)


@pytest.mark.parametrize("tool", ["get_me", "issue_read", "actions_list", "projects_get", "github_support_docs_search"])
def test_tools_that_read(tool):
    assert classify(tool, HOME) is None


@pytest.mark.parametrize(
    ("tool", "arguments", "kind"),
    [
        ("issue_write", {"method": "create", "title": "Crash"}, "issue"),
        ("issue_write", {"method": "update", "labels": ["bug"]}, "other"),
        ("pull_request_review_write", {"method": "submit_pending", "event": "COMMENT"}, "review"),
        ("pull_request_review_write", {"method": "create", "body": "Pending"}, "other"),
        ("add_reply_to_pull_request_comment", {"body": "Hi"}, "comment"),
    ],
)
def test_what_the_consolidated_tools_publish(tool, arguments, kind):
    assert classify(tool, HOME | arguments).kind == kind


@pytest.mark.parametrize(
    ("tool", "arguments"), [("delete_branch", {}), ("repo_write", {"method": "create_tag"}), ("new", {"branch": "x"})]
)
def test_an_unknown_tool_that_may_move_a_ref_is_refused(tool, arguments):
    assert "cannot tell" in classify(tool, HOME | arguments).objection
