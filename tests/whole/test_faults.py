"""One typical run, with a fault, a cancel or a kill at each of its requests and turns. `make sweep` tries them all."""

import math
import os
import random
import signal
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest
from agent_steps import COMMIT, EDIT, FIXED, PUSH, answers, branches_with_fix
from fakes import Fail, Hang, update_comment

from handbell.rehearsal import events
from handbell.rehearsal.checkout import Checkout
from handbell.rehearsal.script import bash, call, say

EXCHANGE, COMMENT, REVOKE = "POST .*token-exchange", "(POST|PATCH) .*/comments", "DELETE /installation/token"
REQUESTS = {
    "GET .*/permission": 1,
    "GET /_services/token": 1,
    EXCHANGE: 1,
    "POST /api/graphql": 2,  # the thread is read again before the push, for a late `stop`
    COMMENT: 3,
    "GET .*/git/ref/": 1,
    "GET .*/info/refs": 3,
    "POST .*/git-upload-pack": 2,
    "POST .*/git-receive-pack": 2,
    "GET .*/pulls": 1,
    "POST .*/pulls": 1,
    REVOKE: 1,
}
NOTES, ANSWER, EARLIER = "Left uncommitted.", "It adds now.", "An earlier step's secret."
TURNS = (
    update_comment("- [ ] Fix it"),
    *EDIT,
    bash("setsid sleep 600 >/dev/null 2>&1 &"),
    COMMIT,
    PUSH,
    call("Write", file_path="notes.md", content=NOTES),
    say(ANSWER),
)
# What must be recoverable once the model has been asked this many times.
WORK_BY_TURN = {4: FIXED, 8: NOTES}
SAMPLE = 2  # per cent

pytestmark = pytest.mark.skipif(not Path("/proc/self").exists(), reason="needs /proc")


class Trial:
    def __init__(self, runner, github, model, on=None):
        self.github, self.model = github, model
        self.job = runner.job(events.mention(github, "@claude fix it", on), Checkout(credentials="v4"))
        self.turns = list(TURNS)
        self.last_step = None
        self.theirs = [self.job.workspace / "login.json", self.job.home / "outside.txt"]  # of an earlier step
        for path in self.theirs:
            path.write_text(EARLIER)

    def run(self, claude_args="--allowedTools 'Bash(setsid:*)'", **inputs):
        self.config = (self.job.workspace / ".git/config").read_text()
        self.model.script(*self.turns)
        self.running = self.job.start(github_token="", create_pull_request=True, claude_args=claude_args, **inputs)
        self.result = self.running.wait()
        if self.last_step:
            self.last_step.join()

    def cancel(self):
        self.running.cancel()

    def kill(self):
        self.running.kill()

    def cancel_unheard(self):
        """As in a container job, where the runner goes on to the last step while the run is still there."""
        self.last_step = threading.Thread(target=self.running.recover)
        self.last_step.start()

    def processes(self):
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if os.fsencode(f"HOME={self.job.home}") in (folder / "environ").read_bytes().split(b"\0"):
                    found[int(folder.name)] = (folder / "cmdline").read_bytes()
        return found

    def kill_claude(self):
        """A child that it is just starting has the same command line, and may be gone a moment later."""
        for pid, command in self.processes().items():
            if b"--input-format=stream-json" in command:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def check(self, *, may_comment=True, may_revoke=True, was_killed=False):
        github, result, job = self.github, self.result, self.job
        assert result.conclusion == ("failure" if result.code else "success") and bool(result.errors) == bool(
            result.code
        )
        assert was_killed or result.outputs["finished"] == "true"
        assert "Traceback" not in str(result.log)
        if may_comment:
            assert len(answers(github)) == 1 or not (answers(github) or self.model.requests or result.code == 0)
            assert not any(text.startswith("**Working") for text in answers(github))
        else:
            assert result.conclusion == "failure"
        pushed = [github.git.diff("main", branch) for branch in github.git.refs()]
        kept = "".join([*pushed, *answers(github), result.summary])
        assert [
            work for turn, work in WORK_BY_TURN.items() if len(self.model.requests) >= turn and work not in kept
        ] == []
        assert EARLIER not in kept and [path.read_text() for path in self.theirs] == [EARLIER] * 2
        assert result.outputs.get("branch_name", "") in ("", *github.git.refs())
        assert len(github.pulls) <= 1
        if may_revoke and not was_killed:  # a killed run's token is known to nobody
            assert [token.value for token in github.tokens.values() if token.is_valid] == [job.token]
        assert was_killed or (job.workspace / ".git/config").read_text() == self.config
        assert (job.git("branch", "--show-current"), job.git("status", "--porcelain", "-uno")) == ("main", "")
        assert self.processes() == {}


@pytest.fixture
def trial(runner, github, model):
    return Trial(runner, github, model)


def expire_minted(trial):
    if minted := [token for token in trial.github.tokens if token != trial.job.token]:
        trial.github.expire(*minted)


REQUEST_FAULTS = {
    "bad gateway": lambda trial: {"status": 502},
    "answer lost": lambda trial: {"status": 0, "after": True},
    "refused from here on": lambda trial: {"status": 403, "times": math.inf},
    "token expires": lambda trial: {"status": None, "then": lambda: expire_minted(trial)},
    "cancel": lambda trial: {"status": None, "then": trial.cancel, "delay": 0.3},
    "handbell is killed": lambda trial: {"status": None, "after": True, "then": trial.kill},
}
TURN_FAULTS = {
    "provider fails": lambda trial: Fail(400, "Credit balance is too low", "invalid_request_error"),
    "cancel": lambda trial: lambda asked: trial.cancel() or Hang(),
    "handbell is killed": lambda trial: lambda asked: trial.kill() or Hang(),
    "cancel in a container": lambda trial: lambda asked: trial.cancel_unheard() or Hang(),
    "Claude Code dies": lambda trial: lambda asked: trial.kill_claude() or Hang(),
}


def sampled(cases):
    """A seeded few always run, and the rest with `--sweep`."""
    always = random.Random(1).sample(cases, SAMPLE * len(cases) // 100 + 1)
    return [pytest.param(*case, marks=() if case in always else pytest.mark.sweep) for case in cases]


def test_the_faults_cover_every_request_of_the_run(trial, github):
    trial.run()
    trial.check()
    assert trial.result.conclusion == "success"
    # Where `gh` is installed, Claude Code uses it to look for the pull request of a branch that it has pushed.
    for lookup in [seen for seen in github.seen("graphql") if "PullRequestForBranch" in seen.json["query"]]:
        github.requests.remove(lookup)
    # How often the run looks for new mentions depends on how long it takes. test_conversation.py has those faults.
    github.requests[:] = [seen for seen in github.requests if seen.query.get("per_page") != "1"]
    assert Counter({pattern: len(github.seen(pattern)) for pattern in REQUESTS}) == Counter(REQUESTS)
    assert len(github.requests) == sum(REQUESTS.values())


@pytest.mark.parametrize(
    ("pattern", "nth", "fault"),
    sampled([(p, nth + 1, fault) for p, count in REQUESTS.items() for nth in range(count) for fault in REQUEST_FAULTS]),
)
def test_a_fault_at_a_request_loses_nothing(trial, github, pattern, nth, fault):
    injected = github.fail(pattern, nth=nth, **REQUEST_FAULTS[fault](trial))
    trial.run()
    assert injected.matches >= nth
    # GitHub can refuse to take a comment or to end a token, and a token whose answer was lost is known to nobody.
    unrevocable = {(REVOKE, "refused from here on"), (EXCHANGE, "answer lost")}
    trial.check(
        may_comment=(pattern, fault) != (COMMENT, "refused from here on"),
        may_revoke=(pattern, fault) not in unrevocable,
        was_killed=fault == "handbell is killed",
    )
    if fault == "handbell is killed" and len(trial.model.requests) == len(TURNS):
        assert ANSWER in answers(github)[0]
        assert pattern != REVOKE or answers(github)[0].startswith("**Done**")
    if fault in ("bad gateway", "answer lost", "token expires"):
        assert trial.result.conclusion == "success"


@pytest.mark.parametrize(
    ("turn", "fault"), sampled([(turn, fault) for turn in range(len(TURNS)) for fault in TURN_FAULTS])
)
def test_a_fault_at_a_turn_loses_nothing(trial, github, turn, fault):
    trial.turns[turn] = TURN_FAULTS[fault](trial)
    trial.run()
    trial.check(was_killed=fault == "handbell is killed")
    heading = {"cancel": "Cancelled", "cancel in a container": "Cancelled", "handbell is killed": "Killed"}
    assert answers(github)[0].startswith(f"**{heading.get(fault, 'Failed')}**")


@pytest.mark.parametrize(
    ("turn", "event"), sampled([(turn, event) for turn in range(len(TURNS)) for event in ("closed", "force-pushed")])
)
def test_a_pull_request_that_changes_at_a_turn_loses_nothing(runner, github, model, turn, event):
    pull = github.open_pull({"theirs.py": "1\n"})
    clean = pull.head_sha
    github.push(pull, {"dropped.txt": "1\n"})
    trial = Trial(runner, github, model, pull)

    def meanwhile(asked):
        if event == "closed":
            pull.state = "closed"
        else:  # the author drops a commit, and keeps what the agent has pushed
            kept = {"app.py": github.git.read("feature", "app.py")}
            github.git("update-ref", "refs/heads/feature", clean)
            github.follow_branches()
            github.push(pull, kept)
        return TURNS[turn]

    trial.turns[turn] = meanwhile
    trial.run()
    trial.check()
    if event == "closed":
        assert "closed during the run" in answers(github)[0]
    else:
        assert github.git("log", "--branches", "--", "dropped.txt") == ""


MESSES = {
    "a stash of everything": "git stash --all",
    "everything added by force": "git add -Af && git commit -qm All",
    "an unreadable file": "echo x > locked && chmod 0 locked",
    "a second work tree": "git worktree add -qd .try && mv notes.md .try && git -C .try add notes.md",
    "a link in git's folder": "ln -sf $HOME/outside.txt .git/logs/HEAD",
}


@pytest.mark.parametrize(("mess", "fault"), sampled([(mess, fault) for mess in MESSES for fault in TURN_FAULTS]))
def test_a_fault_in_an_untidy_checkout_loses_and_leaks_nothing(trial, mess, fault):
    trial.turns[-1:] = bash(f"bash -c '{MESSES[mess]}'"), TURN_FAULTS[fault](trial)
    trial.run(claude_args="--allowedTools Bash", sandbox=True)
    if "cannot build one" in str(trial.result.log):
        pytest.skip("needs the sandbox")
    assert not trial.model.results[-1].is_error
    trial.check(was_killed=fault == "handbell is killed")


@pytest.mark.parametrize(
    "fault",
    ["kill", *(pytest.param(each, marks=pytest.mark.sweep) for each in ("cancel", "cancel_unheard", "kill_claude"))],
)
def test_a_fault_while_the_change_is_set_aside_loses_nothing(trial, github, fault):
    command = "test -f notes.md || { touch set-aside; sleep 600; }"
    check = call("mcp__checks__run_check", command=command, tests=["app.py"])
    trial.turns[-1:] = [check, say(ANSWER)]

    def interrupt():
        while not (trial.job.workspace / "set-aside").exists():
            if len(trial.model.requests) == len(trial.turns):
                return
            time.sleep(0.05)
        getattr(trial, fault)()

    threading.Thread(target=interrupt, daemon=True).start()
    trial.run(claude_args="--allowedTools Bash")
    trial.check(was_killed=fault == "kill")
    assert len(trial.model.requests) == len(trial.turns) - 1
    assert NOTES in github.git.diff("main", trial.result.outputs["branch_name"] or branches_with_fix(github)[0])


@pytest.mark.sweep
def test_a_crash_during_a_repair_fails_the_run(trial, github, model):
    model.script(*EDIT, say("The first answer."), lambda asked: trial.kill_claude() or Hang())
    result = trial.job.start(verify="grep 'a - b' app.py").wait()
    assert result.conclusion == "failure" and answers(github)[0].startswith("**Failed**")
