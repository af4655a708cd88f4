"""`handbell try`. Where it would use the real model, ANTHROPIC_BASE_URL leads it to the scripted one."""

import json
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from fakes import FakeGitHub, FakeModel, Hang

import handbell
from handbell.cli.trial import views
from handbell.cli.trial.from_user import UserCheckout
from handbell.cli.trial.make_event import ThreadUrl, make_events
from handbell.cli.trial.options import Options
from handbell.cli.trial.select_step import find_steps, select_step
from handbell.domain.errors import Problem
from handbell.rehearsal import events
from handbell.rehearsal.bare import LocalGit, system_variables
from handbell.rehearsal.github import LocalGitHub
from handbell.rehearsal.runner import LocalRunner
from handbell.rehearsal.script import bash, call, say

WORKFLOW = """\
on:
  issue_comment:
  issues: {types: [labeled, assigned]}
  pull_request: {types: [synchronize]}
  workflow_dispatch:
permissions: {contents: write, issues: write, pull-requests: write, id-token: write}
jobs:
  mention:
    if: github.event.issue
    steps:
      - uses: actions/checkout@v6
      - uses: acme/handbell@v1
        with:
          anthropic_api_key: ${{ secrets.ANTHROPIC_API_KEY }}
          claude_args: --allowedTools Bash
  review:
    if: github.event_name == 'pull_request'
    steps:
      - uses: actions/checkout@v6
        with: {fetch-depth: 0, ref: "${{ github.head_ref }}"}
      - uses: acme/handbell@v1
        with:
          github_token: ${{ secrets.GITHUB_TOKEN }}
          prompt: Review ${{ github.event.issue.number || github.event.pull_request.number }}
          claude_args: --allowedTools mcp__github_inline_comment__create_inline_comment
  chore:
    if: github.event_name == 'workflow_dispatch'
    permissions: {contents: read}
    steps:
      - uses: actions/checkout@v6
      - run: make
      - uses: anthropics/claude-code-action@v1
        env: {GH_TOKEN: "${{ github.token }}", TEAM: "${{ vars.TEAM }}"}
        with:
          github_token: ${{ github.token }}
          prompt: Tidy ${{ inputs.topic }} and ${{ github.event.inputs.topic }}
          claude_args: --allowedTools Write
"""


def make_project(folder):
    git = LocalGit(folder / "project")
    (folder / "home").mkdir()
    (git.path / ".github/workflows").mkdir(parents=True)
    (git.path / ".github/workflows/claude.yml").write_text(WORKFLOW)
    (git.path / ".gitignore").write_text(".env\n")
    (git.path / "app.py").write_text("x = 1\n")
    git("init", "--initial-branch=main")
    git("add", "--all")
    git("commit", "--message", "Start")
    return git


@pytest.fixture
def project(tmp_path):
    return make_project(tmp_path)


@pytest.fixture
def local(tmp_path):
    with LocalGitHub(tmp_path / "local") as local:
        yield local


@pytest.fixture
def selected(project, local):
    def selected(**asked):
        options = Options(**asked)
        steps = find_steps(project.path, options)
        return select_step(steps, make_events(options, UserCheckout(project.path), local), local, options)

    return selected


def start_try(project, model, *args, **variables):
    env = system_variables() | model.variables | {"ANTHROPIC_API_KEY": model.key, "HOME": str(home_of(project))}
    env |= {"PYTHONPATH": str(Path(handbell.__file__).parents[1]), "PYTHONUTF8": "1", "COLUMNS": "100"}
    argv = [sys.executable, "-c", "from handbell.cli.app import main; main()", "try", *args]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(argv, cwd=project.path, env=env | variables, encoding="utf-8", **streams)


def home_of(project):
    return project.path.with_name("home")


@pytest.fixture
def start(project, model):
    return partial(start_try, project, model)


def finish(process, code=0):
    output, _ = process.communicate(timeout=120)
    assert process.returncode == code, output
    return output


def contents(*folders):
    return {path: path.read_bytes() for folder in folders for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with FakeModel() as users_model:
        output = finish(start_try(make_project(tmp_path_factory.mktemp("demo")), users_model, "--demo"))
    return SimpleNamespace(output=output, paid_requests=users_model.requests)


def test_the_demo_says_that_its_model_is_scripted_and_spends_nothing(demo):
    assert ("scripted model" in demo.output, demo.paid_requests) == (True, [])


@pytest.mark.needs_sandbox
def test_the_demo_proves_its_fix(demo):
    assert "and fails without the change." in " ".join(demo.output.replace("│", " ").split())


def test_the_demo_ends_with_its_comment_and_the_fix_on_a_branch(demo):
    parts = ["commented on #1", "Branch claude/issue-1-", "+    share,"]
    assert sorted(parts, key=demo.output.index) == parts


def test_a_pipe_gets_no_escape_sequences(demo):
    assert "\x1b" not in demo.output


def test_a_command_of_handbells_can_be_rehearsed(tmp_path):
    with FakeModel() as model:
        output = finish(start_try(make_project(tmp_path), model, "--comment", "@claude /help"))
    assert "/effort LEVEL" in output and not model.requests


@pytest.fixture(scope="module")
def real_issue(tmp_path_factory):
    """A mention on an issue that is given by its URL, from a checkout with a change that is not committed."""
    folder = tmp_path_factory.mktemp("real-issue")
    project, patch = make_project(folder), folder / "fix.patch"
    (project.path / "app.py").write_text("x = 1  # not committed\n")
    before = contents(project.path, home_of(project))
    steps = bash("env; git config --list; echo 'x = 2' > app.py; git commit -qam Two"), say("It is two now.")
    with FakeGitHub(folder / "github") as github, FakeModel(*steps) as model:
        github.comment(github.open_issue("Wrong number", "It should be two."), "I saw that too.", by="bob")
        token = github.issue_token("maintainer")
        options = (f"{github.html_url}/issues/1", "--comment", "@claude fix it", "--patch", patch)
        output = finish(start_try(project, model, *options, GH_ENTERPRISE_TOKEN=token, PRIVATE="the-users-own"))
    return SimpleNamespace(
        output=output,
        sent=model.requests[-1].everything,
        secrets=(token, model.key, "the-users-own"),
        writes=github.writes,
        files=(before, contents(project.path, home_of(project))),
        project=project,
        patch=patch,
    )


def test_the_warning_comes_before_the_log_and_the_answer_after_it(real_issue):
    parts = ["will run on this machine", "Turn 1", "It is two now."]
    assert sorted(parts, key=real_issue.output.index) == parts


@pytest.mark.parametrize("text", ["It should be two.", "I saw that too.", "GITHUB_REPOSITORY=acme/widgets"])
def test_the_agent_sees_the_real_thread_and_repository(real_issue, text):
    assert text in real_issue.sent


def test_the_agent_sees_no_token_key_or_variable_of_the_users(real_issue):
    assert [secret for secret in real_issue.secrets if secret in real_issue.sent] == []


def test_nothing_is_written_to_the_real_github(real_issue):
    assert real_issue.writes == []


def test_the_users_checkout_and_home_stay_as_they_were(real_issue):
    before, after = real_issue.files
    assert after == before


def test_the_patch_applies_to_the_users_checkout(real_issue):
    real_issue.project("apply", str(real_issue.patch))
    assert (real_issue.project.path / "app.py").read_text() == "x = 2\n"


@pytest.mark.needs_sandbox
def test_a_step_that_a_runner_would_not_confine_cannot_touch_the_users_files(start, model, project):
    model.script(bash(f"echo ran; cat {project.path}/app.py; echo changed >{project.path}/app.py"))
    before = (project.path / "app.py").read_text()
    assert "this is a rehearsal" in finish(start("--comment", "@claude look"))
    assert "ran" in model.results[0].text and before.strip() not in model.results[0].text
    assert (project.path / "app.py").read_text() == before


def test_the_current_branch_is_reviewed_as_a_pull_request(start, model, project):
    project("switch", "--create", "bigger")
    (project.path / "app.py").write_text("x = 9\n")
    finding = call("mcp__github_inline_comment__create_inline_comment", path="app.py", line=1, body="Why nine?")
    model.script(finding, say("One question."))
    output = finish(start("--pr"))
    assert "Review 1" in model.requests[0].prompt
    for expected in ("bigger → main", "reviewed #1", "on app.py:1", "Why nine?"):
        assert expected in output


def test_ctrl_c_cancels_and_still_shows_the_work(start, model, tmp_path):
    model.script(call("Write", file_path="notes.md", content="Half done\n"), Hang())
    process = start("--set", "inputs.topic=docs", "--transcript", tmp_path / "run.json")
    assert model.hanging.wait(60)
    process.send_signal(signal.SIGINT)
    output = finish(process, 1)
    for expected in ("Left in the workspace", "+Half done", "${{ vars.TEAM }}", "1 other step"):
        assert expected in output
    assert "Half done" in (tmp_path / "run.json").read_text()


def test_without_a_key_nothing_starts(start):
    output = finish(start("--demo", "--live", ANTHROPIC_API_KEY=""), 2)
    assert output.startswith("error: A rehearsal uses the real model")


def test_the_copy_has_what_is_not_committed_but_not_what_is_ignored(project, local):
    (project.path / "app.py").unlink()
    for name in ("new é.py", ".env"):
        (project.path / name).write_text("new\n")
    UserCheckout(project.path).copy_work(local, "main")
    assert local.git("diff", "-z", "--name-status", "main~", "main") == "D\0app.py\0A\0new é.py\0"


def test_the_step_gets_its_expressions_and_the_jobs_permissions(selected, local, tmp_path):
    chosen = selected(assignments=["inputs.topic=a=b"])
    job, inputs = chosen.prepare(LocalRunner(tmp_path, local))
    assert inputs["prompt"] == "Tidy a=b and a=b"
    assert inputs["github_token"] == job.variables["GH_TOKEN"] == job.token
    assert local.tokens[job.token].permissions == {"contents": "read"}
    assert "ACTIONS_ID_TOKEN_REQUEST_URL" not in job.variables
    assert chosen.unknown == ["${{ vars.TEAM }}"]


@pytest.mark.parametrize("event", ["workflow_dispatch", "workflow_call"])
def test_inputs_have_their_defaults(selected, project, local, tmp_path, event):
    inputs = {"depth": {"default": 3}, "dry": {"type": "boolean"}, "area": {"type": "choice", "options": ["api", "ui"]}}
    inputs |= {"note": {}, "topic": {"required": True}, "loud": {"type": "boolean", "default": False}}
    prompt = "|".join(f"${{{{ inputs.{name} || '-' }}}}" for name in inputs) + " ${{ env.MODEL }}"
    step = {"uses": "acme/handbell@v1", "with": {"prompt": prompt}, "env": {"MODEL": "${{ vars.MODEL || 'opus' }}"}}
    workflow = {"on": {event: {"inputs": inputs}}, "jobs": {"j": {"steps": [step]}}}
    (project.path / ".github/workflows/claude.yml").write_text(json.dumps(workflow))
    chosen = selected(assignments=["inputs.loud=true"])
    assert chosen.prepare(LocalRunner(tmp_path, local))[1]["prompt"] == "3|-|api|-|-|true opus"
    assert chosen.unknown == ["${{ vars.MODEL || 'opus' }}", "${{ inputs.topic || '-' }}"]


def test_a_rehearsal_says_that_verify_lacks_the_earlier_steps(selected, project, capsys):
    file = project.path / ".github/workflows/claude.yml"
    file.write_text(WORKFLOW + "          verify: make test\n")
    views.show_start(selected(), is_scripted=False)
    assert "`verify` runs without" in capsys.readouterr().out


def test_a_dispatched_step_gets_the_thread_that_the_options_make(selected, project, local, tmp_path):
    step = {"uses": "acme/handbell@v1", "with": {"prompt": "Look.", "issue_number": "${{ inputs.number }}"}}
    workflow = {"on": "workflow_dispatch", "jobs": {"j": {"steps": [step]}}}
    (project.path / ".github/workflows/claude.yml").write_text(json.dumps(workflow))
    chosen = selected(issue="Crash", event="workflow_dispatch")
    number = chosen.prepare(LocalRunner(tmp_path, local))[1]["issue_number"]
    assert (chosen.event.name, local.issue(int(number)).title) == ("workflow_dispatch", "Crash")
    with pytest.raises(Problem, match="no such issue"):
        selected(assignments=["inputs.number=77"]).prepare(LocalRunner(tmp_path, local))


@pytest.mark.parametrize(
    ("asked", "name", "action"),
    [
        ({"comment": "@claude hi"}, "issue_comment", "created"),
        ({"issue": "Title\r\nBody", "label": "claude"}, "issues", "labeled"),
        ({"assign": "@helper"}, "issues", "assigned"),
    ],
)
def test_options_make_the_event(selected, asked, name, action):
    chosen = selected(**asked)
    assert (chosen.step.job, chosen.event.name, chosen.event.payload["action"]) == ("mention", name, action)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_payload_is_replayed_with_its_issue_and_comment(selected, github, local, tmp_path, encoding):
    payload = events.mention(github, "@claude héllo", github.open_issue("Crash", number=41)).payload
    (tmp_path / "event.json").write_text(json.dumps(payload, ensure_ascii=False), encoding)
    assert selected(payload=tmp_path / "event.json").event.name == "issue_comment"
    assert [(post.issue.number, post.id, post.body) for post in local.posts] == [
        (41, payload["comment"]["id"], "@claude héllo")
    ]


def test_a_payloads_pull_request_gets_the_current_branch(selected, project, local, tmp_path):
    (project.path / "app.py").write_text("x = 9\n")
    (tmp_path / "event.json").write_text(json.dumps({"action": "synchronize", "pull_request": {"number": 7}}))
    event = selected(payload=tmp_path / "event.json").event
    assert (event.ref, event.payload["pull_request"]["head"]["sha"]) == ("refs/pull/7/merge", local.pull(7).head_sha)


@pytest.mark.parametrize("fork", ["", "bob/widgets"])
def test_a_real_pull_request_is_copied_with_its_discussion(project, github, local, monkeypatch, fork):
    pull = github.open_pull({"app.py": "x = 3\n"}, "Three", by="bob", fork=fork, number=12)
    reply = github.reply(github.inline(pull, "Why?", "app.py", 1, by="bob"), "@claude explain")
    monkeypatch.setenv("GH_ENTERPRISE_TOKEN", github.issue_token("maintainer"))
    asked = Options(named=[f"{github.html_url}/pull/12/files#r{reply.id}"])
    (event,) = make_events(asked, UserCheckout(project.path), local)
    copy = local.pull(12)
    assert (copy.head_sha, copy.base_sha, copy.fork) == (pull.head_sha, pull.base_sha, fork)
    assert copy.pushed_at < local.post(reply.id).created_at or not fork
    assert (event.name, event.payload["comment"]["in_reply_to_id"]) == ("pull_request_review_comment", reply.reply_to)
    assert [post.body for post in local.posts_on(copy, "inline")] == ["Why?", "@claude explain"]
    assert not github.writes


def test_a_token_for_github_com_goes_to_no_other_host(selected, github, monkeypatch):
    for name in ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr("shutil.which", lambda _: None)
    monkeypatch.setenv("GH_TOKEN", "made-up")
    with pytest.raises(Problem, match=r"no token for 127\.0\.0\.1"):
        selected(named=[f"{github.html_url}/issues/1"])
    assert not github.requests


@pytest.mark.parametrize(
    ("url", "api"),
    [
        ("https://GitHub.com/acme/widgets/pull/7/files?w=1", "https://api.github.com/graphql"),
        ("https://acme.ghe.com/acme/widgets/issues/7#issue-1", "https://api.acme.ghe.com/graphql"),
        ("https://git.example.com/acme/widgets/issues/7/", "https://git.example.com/api/graphql"),
    ],
)
def test_an_address_leads_to_its_api(url, api):
    address = ThreadUrl(url)
    assert (address.as_job().graphql_url, address.number, address.post) == (api, 7, None)


@pytest.mark.parametrize(
    ("asked", "complaint"),
    [
        ({"issue": "Only opened"}, r"job mention: runs only on issue_comment, issues \(labeled, assigned\)"),
        ({"event": "workflow_dispatch", "job": "review"}, "`if` is false: github.event_name =="),
        ({"issue": "A", "pr": True}, "`--issue` and `--pr` describe different events"),
        ({"comment": "A", "event": "push"}, "make the event `issue_comment`, not `push`"),
        ({"demo": True, "pr": True}, "brings its own workflow"),
        ({"pr": True}, "no changes against `main`"),
        ({"pr": True, "base": "nowhere"}, "no branch `nowhere`"),
        ({"named": ["https://example.com/acme"]}, "not the address of an issue"),
        ({"payload": Path("missing.json")}, "cannot be read"),
    ],
)
def test_a_mistake_is_explained(selected, asked, complaint):
    with pytest.raises(Problem, match=complaint):
        selected(**asked)


def test_of_several_steps_one_must_be_chosen(selected, project):
    second = project.path / ".github/workflows/second.yml"
    second.write_text(WORKFLOW)
    with pytest.raises(Problem, match=r"several steps:\n  claude.yml:12, job mention.*\n  second.yml:12"):
        selected(comment="@claude hi")
    assert selected(named=[str(second)], comment="@claude hi").step.file == second


@pytest.fixture(scope="module")
def scripted(tmp_path_factory):
    project = make_project(tmp_path_factory.mktemp("scripted"))
    workflow = WORKFLOW.replace("Tools Bash\n", "Tools Bash\n          verify: test -f rehearsal.txt\n")
    (project.path / ".github/workflows/claude.yml").write_text(workflow)
    with FakeModel() as model:
        output = finish(start_try(project, model, "--scripted", "-v", "--comment", "@claude", ANTHROPIC_API_KEY=""))
    return " ".join(output.split())


def test_verify_can_be_rehearsed_without_a_key_and_the_outputs_are_shown(scripted):
    assert "verified true" in scripted.partition("The step's outputs")[2]


@pytest.mark.needs_sandbox
def test_a_rehearsal_says_that_its_network_is_open(scripted):
    assert "They reach any host." in scripted


def test_a_rehearsal_names_the_steps_that_it_leaves_out(selected, capsys):
    views.show_start(selected(), is_scripted=False)
    assert "1 other step: `make`.\n" in capsys.readouterr().out


@pytest.mark.parametrize("asked", [{"issue": "Crash", "comment": "@claude hi"}, {"issue": "Crash"}])
def test_a_stranger_has_no_write_access(project, local, asked):
    [event] = make_events(Options(stranger=True, **asked), UserCheckout(project.path), local)
    assert local.user(event.actor).permission == "read"
