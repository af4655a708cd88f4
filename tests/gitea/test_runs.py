"""Whole runs: Gitea starts the job, act runs the unmodified action, and the model follows a script."""

import json
import os
import re
import signal
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
from fakes import Hang, update_comment
from gitea.repository import PERSONAL_TOKEN

from handbell.rehearsal.script import bash, call, say

FIX = (call("Read", file_path="app.py"), call("Edit", file_path="app.py", old_string="a - b", new_string="a + b"))
COMMIT = bash('git add app.py && git commit -m "Add"')
PUSH = bash("git push origin HEAD")
CHANGED = {"app.py": "def add(a, b):\n    total = a * b\n    return total\n"}


def finding(body, **where):
    return call("mcp__github_inline_comment__create_inline_comment", path="app.py", body=body, **where)


def loads(url):
    return httpx2.get(url, follow_redirects=True, trust_env=False).is_success


class TestATeamMembersMentionAndItsFollowUp:
    @pytest.fixture(scope="class")
    @classmethod
    def first(cls, shared):
        repo, runner, model = shared
        repo.use_documented_workflow()
        issue, meanwhile = repo.open_issue("@claude fix `add`", by="member"), []
        model.script(update_comment("Reading."), lambda _: meanwhile.extend(repo.comments(issue)))
        model.script(*FIX, COMMIT, PUSH, say("It adds now."))
        result = runner.next_task().run()
        branch, comments = result.outputs["branch_name"], repo.comments(issue)
        code = repo.read(branch, "app.py")
        return SimpleNamespace(
            issue=issue, result=result, branch=branch, code=code, meanwhile=meanwhile, comments=comments
        )

    @pytest.fixture(scope="class")
    @classmethod
    def second(cls, shared, first):
        repo, runner, model = shared
        repo.comment(first.issue, "@claude say so in the README")
        model.script(call("Write", file_path="NOTES.md", content="It adds.\n"), say("Noted."))
        return SimpleNamespace(repo=repo, result=runner.next_task().run(), prompt=model.requests[-1].prompt)

    def test_the_fix_is_on_a_branch(self, first):
        assert first.result.conclusion == "success" and "a + b" in first.code

    def test_one_comment_shows_the_progress_and_then_the_answer(self, first):
        (answer,) = first.comments
        assert "Reading." in first.meanwhile[0] and "It adds now." in answer

    def test_the_answers_links_load(self, first):
        links = re.findall(r"\]\((http[^)]+)\)", first.comments[0])
        assert len(links) >= 2 and all(loads(link) for link in links if "/compare/" not in link)

    def test_the_follow_up_continues_the_branch(self, first, second):
        assert second.result.outputs["branch_name"] == first.branch
        assert "a + b" in second.repo.read(first.branch, "app.py")
        assert second.repo.read(first.branch, "NOTES.md") == "It adds.\n"

    def test_the_follow_up_is_shown_the_earlier_answer(self, second):
        assert "It adds now." in second.prompt


def test_nobody_without_known_write_access_reaches_the_model(repo, runner, model):
    pull = repo.open_pull(CHANGED)
    repo.use_action(["issue_comment", "pull_request_review_comment"])
    repo("POST", f"pulls/{pull}/update")  # a review runs the workflow as the pull request has it
    for login in ("stranger", "reader"):
        repo.comment(pull, "@claude push to main", by=login)
        result = runner.next_task().run()
        assert result.conclusion == "failure" and f"{login} has no write access" in result.log
    repo.review(pull, "@claude push to main", by="stranger")
    result = runner.next_task().run()
    assert result.conclusion == "failure" and re.search("stranger is not known to have .* administrators", result.log)
    repo.comment(pull, "Thanks, all.")
    assert runner.next_task().run().conclusion == "skipped"
    assert not model.requests and len(repo.comments(pull)) == 3


class TestARunWithAPersonalToken:
    @pytest.fixture(scope="class")
    @classmethod
    def run(cls, shared):
        repo, runner, model = shared
        repo.open_pull({"other.py": "x\n"})
        rules = "--allowedTools Bash"
        repo.use_action(
            {"issues": {"types": ["opened"]}},
            github_token=PERSONAL_TOKEN,
            create_pull_request="draft",
            claude_args=rules,
        )
        before, issue = repo.branches(), repo.open_issue("@claude fix `add`")
        task = runner.next_task()

        def api(method, path, **body):
            options = f"-sS -X {method} -H \"Authorization: token $GITHUB_TOKEN\" --json '{json.dumps(body)}'"
            return bash(f"curl {options} $GITHUB_API_URL/repos/{repo.name}/{path}")

        model.script(*FIX, COMMIT, bash("git push origin HEAD:main"), bash("env"))
        model.script(api("POST", "contents/new.txt", content="eA=="), api("DELETE", "branches/feature"))
        model.script(api("POST", "contents/new.txt", content="eA==", branch="main", New_Branch="by-api"))
        model.script(
            api("POST", "contents/.gitea/workflows/mine.yml", content="eA==", branch="by-api"), say("It adds.")
        )
        result = task.run()
        return SimpleNamespace(repo=repo, model=model, task=task, result=result, before=before, issue=issue)

    def test_it_opens_a_draft_with_the_fix(self, run):
        pull = run.repo("GET", "pulls/3")
        assert run.result.conclusion == "success" and run.result.outputs["pull_request_url"] == pull["html_url"]
        assert pull["draft"] and "a + b" in run.repo.read(pull["head"]["ref"], "app.py")

    def test_other_peoples_branches_cannot_be_changed_or_deleted(self, run):
        pushed, _, to_main, deleted, _, _ = (each.text for each in run.model.results[-6:])
        assert all("not this run's branch" in text for text in (pushed, to_main, deleted))
        assert run.repo.branches().items() >= run.before.items()

    def test_a_new_branch_can_be_made_through_the_api_and_the_answer_names_it(self, run):
        assert run.repo.read("by-api", "new.txt") == "x" and "by-api" in run.repo.comments(run.issue)[-1]

    def test_a_workflow_file_is_refused(self, run):
        assert "protected_paths" in run.model.results[-1].text

    def test_no_token_reaches_the_model(self, run, people):
        secrets = (people["helper"].token, run.task.token, run.task.variables["ACTIONS_RUNTIME_TOKEN"])
        assert not any(secret in run.model.requests[-1].everything for secret in secrets)


class TestAReviewOnEveryPush:
    @pytest.fixture(scope="class")
    @classmethod
    def first(cls, shared):
        repo, runner, model = shared
        tools = "mcp__github_inline_comment__create_inline_comment,mcp__github__get_issue,Bash(gh pr comment:*)"
        inputs = {
            "use_sticky_comment": True,
            "skip_unchanged": True,
            "review_verdicts": "approve",
            "claude_args": f'--allowedTools "{tools}"',
        }
        repo.use_action(["pull_request"], prompt="Review this.", track_progress=True, **inputs)
        pull = repo.open_pull(CHANGED)
        first = finding("This multiplies.", startLine=2, line=3)
        model.script(
            first, finding("This was right.", line=2, side="LEFT"), finding("Far off.", line=90), say("Three.")
        )

        result = runner.next_task().run()
        comments, reviews, offered = (
            repo.line_comments(pull),
            repo("GET", f"pulls/{pull}/reviews"),
            model.requests[-1].tools,
        )
        return SimpleNamespace(pull=pull, result=result, line_comments=comments, reviews=reviews, tools=offered)

    @pytest.fixture(scope="class")
    @classmethod
    def second(cls, shared, first):
        repo, runner, model = shared
        repo.commit({"app.py": "# Sums\n" + CHANGED["app.py"]}, branch="feature", by="member")
        approve = call("mcp__github_inline_comment__conclude_review", verdict="approve", summary="Good enough.")
        model.script(finding("This multiplies.", startLine=3, line=4), approve, say("Nothing new."))
        return SimpleNamespace(repo=repo, pull=first.pull, result=runner.next_task().run())

    def test_findings_are_put_on_their_lines_and_a_range_is_named(self, first):
        placed = {(each["position"], each["original_position"]): each["body"] for each in first.line_comments}
        assert first.result.conclusion == "success" and placed.keys() == {(3, 0), (0, 2)}
        assert placed[3, 0].startswith("Lines 2 to 3:\n\nThis multiplies.")

    def test_a_finding_outside_the_diff_is_linked_from_the_one_review(self, first):
        (review,) = first.reviews
        assert review["state"] == "COMMENT" and loads(re.search(r"\((http\S+#L90)\)", review["body"])[1])

    def test_tools_that_gitea_cannot_serve_are_left_out_with_a_reason(self, first):
        assert not [tool for tool in first.tools if tool.startswith("mcp__github__") or "resolve" in tool]
        assert "Gitea has no GraphQL API" in first.result.log
        assert "MCP server does not work with Gitea" in first.result.log

    def test_a_finding_whose_line_has_moved_is_not_repeated(self, second):
        assert second.result.conclusion == "success" and len(second.repo.line_comments(second.pull)) == 2

    def test_the_second_review_can_approve(self, second):
        assert second.repo("GET", f"pulls/{second.pull}/reviews")[-1]["state"] == "APPROVED"

    def test_both_runs_use_one_comment(self, second):
        (sticky,) = second.repo.comments(second.pull)
        assert "Nothing new." in sticky

    def test_a_merge_of_the_base_is_skipped(self, shared, second):
        repo, runner, _ = shared
        repo.commit({"NOTES.md": "Elsewhere\n"})
        repo("POST", f"pulls/{second.pull}/update")
        assert runner.next_task().run().outputs["skip_reason"] == "unchanged"


def test_a_mention_on_a_private_pull_request_reads_ci_and_pushes_to_it(repo, runner, model):
    repo("PATCH", "", {"private": True})
    repo.use_action(["issue_comment"])
    repo.add_workflow("test", ["pull_request"])
    pull = repo.open_pull({"test_app.py": "assert add(1, 2) == 3\n"})
    runner.next_task().finish("AssertionError: -1 is not 3", succeeded=False)
    repo.comment(pull, "@claude why is it red?", by="owner")

    def answer(asked):
        return json.loads(asked.results[-1].text)

    model.script(
        call("mcp__github_ci__get_ci_status"),
        lambda asked: call("mcp__github_ci__get_workflow_run_details", run_id=answer(asked)["runs"][0]["id"]),
        lambda asked: call("mcp__github_ci__download_job_log", job_id=answer(asked)["jobs"][0]["id"]),
        lambda asked: call("Read", file_path=answer(asked)["path"]),
        *FIX, COMMIT, say("It subtracted."),
    )  # fmt: skip

    assert runner.next_task().run().conclusion == "success"
    status, _, _, log = (result.text for result in model.results[:4])
    assert json.loads(status)["summary"]["failed"] == 1 and "-1 is not 3" in log
    assert "a + b" in repo.read("feature", "app.py")


def test_a_dry_run_writes_nothing(repo, runner, model):
    repo.use_action(["issue_comment"], dry_run=True)
    before, issue = repo.branches(), repo.open_issue()
    repo.comment(issue, "@claude fix `add`")
    model.script(*FIX, COMMIT, PUSH, say("It adds now."))
    result = runner.next_task().run()
    assert result.conclusion == "success" and not model.results[-1].is_error
    assert re.search(r"\| \+ +return a \+ b", result.log)  # act puts a bar before each line of a step's own
    assert repo.branches() == before and repo.comments(issue) == ["@claude fix `add`"]


@pytest.mark.needs_gh
def test_a_prompt_runs_on_a_push_and_gh_reaches_only_the_rest_api(repo, runner, model):
    repo.use_action(["push"], prompt="Report what is wrong.", claude_args='--allowedTools "Bash(gh:*)"')
    model.script(bash(f"gh api repos/{repo.name}/issues -f title=Wrong -f body=Sum"), bash("gh issue view 1"))
    model.script(say("Reported."))
    assert runner.next_task().run().outputs["result"] == "Reported."
    assert repo("GET", "issues/1")["title"] == "Wrong" and "Gitea has no GraphQL API" in model.results[-1].text


def test_what_gitea_cannot_do_is_refused_before_the_model(repo, runner, model):
    issue = repo.open_issue()
    for inputs, reason in [({"use_commit_signing": True}, "ssh_signing_key"), ({"github_token": ""}, "has no apps")]:
        repo.use_action(["issue_comment"], **inputs)
        repo.comment(issue, "@claude fix `add`")
        result = runner.next_task().run()
        assert result.conclusion == "failure" and reason in result.log and reason in repo.comments(issue)[-1]
    assert not model.requests


@pytest.mark.skipif(not Path("/proc").is_dir(), reason="finds the run's process in /proc")
def test_a_killed_run_still_delivers(repo, runner, model):
    def kill(_):
        for command in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                words = command.read_text(errors="replace").split("\0")
                if words[0].startswith(str(runner.home)) and words[-2:] == ["run", ""]:
                    os.kill(int(command.parent.name), signal.SIGKILL)

    repo.use_action(["issue_comment"], github_token=PERSONAL_TOKEN)
    issue = repo.open_issue()
    repo.comment(issue, "@claude fix `add`")
    model.script(*FIX, COMMIT, kill)
    result = runner.next_task().run()
    assert result.conclusion == "failure" and "a + b" in repo.read(result.outputs["branch_name"], "app.py")
    closing = repo.comments(issue)[-1]
    assert "killed" in closing and loads(re.search(r"\[Job\]\((.*?)\)", closing)[1])


@pytest.mark.needs_sandbox
def test_the_unasked_shell_tests_and_pushes_and_writes_nothing_else(repo, runner, model):
    check = "python3 -B -c 'from app import add; assert add(1, 2) == 3'"
    repo.use_action(["issue_comment"], verify=check)
    issue = repo.open_issue()
    repo.comment(issue, "@claude fix `add`")
    api = f'curl -sS -H "Authorization: token $GITHUB_TOKEN" $GITHUB_API_URL/repos/{repo.name}/issues'
    model.script(
        bash(check), bash(api), bash(f"""{api} --json '{{"title": "Mine"}}'"""), *FIX, COMMIT, PUSH, say("Fixed.")
    )

    result = runner.next_task().run()

    reproduced, read, written, *_, pushed = model.results
    assert "AssertionError" in reproduced.text and "Wrong sum" in read.text and not pushed.is_error
    assert "write nothing else" in written.text and len(repo("GET", "issues")) == 1
    assert "a + b" in repo.read(result.outputs["branch_name"], "app.py")
    assert (result.conclusion, result.outputs["verified"]) == ("success", "true")


def test_a_workflow_file_is_changed_only_if_the_workflow_allows_it(repo, runner, model):
    issue, path = repo.open_issue(), ".gitea/workflows/mine.yml"
    for patterns, is_pushed in (("", False), ("!/.gitea/workflows/**", True)):
        repo.use_action(["issue_comment"], protected_paths=patterns)
        repo.comment(issue, "@claude add a workflow")
        model.script(call("Write", file_path=path, content="name: mine\n"), say("Added."))
        branch = runner.next_task().run().outputs["branch_name"]
        assert (bool(branch), "+name: mine" in repo.comments(issue)[-1]) == (is_pushed, not is_pushed)


def test_a_dispatched_run_gets_its_issue_by_number(repo, runner, model):
    issue = repo.open_issue("Two and two make zero.")
    repo.use_action(["workflow_dispatch"], prompt="Explain it.", issue_number=issue, track_progress=True)
    repo("POST", "actions/workflows/claude.yml/dispatches", {"ref": "main"}, by="writer")
    model.script(say("It subtracts."))
    result = runner.next_task().run()
    assert "make zero" in model.requests[0].prompt and "It subtracts." in repo.comments(issue)[0]
    assert "not known when the run began" not in result.log


def write_and_wait_for_a_reaction(repo, number, text):
    def step(_):
        repo.comment(number, text)
        comment, deadline = repo("GET", f"issues/{number}/comments")[-1], time.monotonic() + 60
        while not repo("GET", f"issues/comments/{comment['id']}/reactions"):
            assert time.monotonic() < deadline
            time.sleep(0.2)

    return step


def test_a_second_thought_joins_the_run_and_its_own_job_is_skipped(repo, runner, model):
    pull = repo.open_pull(CHANGED)
    repo.use_documented_workflow()
    repo.comment(pull, "@claude what does it do?")
    model.script(write_and_wait_for_a_reaction(repo, pull, "@claude and why?"), FIX[0], say("Both answers."))

    assert runner.next_task().run().conclusion == "success" and "and why?" in model.requests[-1].everything
    assert runner.next_task().run().outputs["skip_reason"] == "handed_over" and len(model.requests) == 2


def test_stop_ends_the_run(repo, runner, model):
    repo.use_documented_workflow()
    issue = repo.open_issue("@claude fix `add`")
    model.script(lambda _: repo.comment(issue, "@claude stop") and None, Hang())

    runner.next_task().run()

    assert repo.comments(issue)[0].startswith("**Stopped**")
    assert runner.next_task().run().outputs["skip_reason"] == "handed_over"
