"""What the benchmark runs: each workload arranges the local GitHub and scripts the model."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from fakes import FakeGitHub, update_comment

from handbell.rehearsal import events
from handbell.rehearsal.script import Step, bash, call, say

REMARK = "This needs another look before it can be merged. " * 4
PUSH = "git push origin HEAD"


@dataclass(frozen=True)
class Scene:
    event: events.Delivery
    steps: Sequence[Step] = ()
    inputs: dict[str, str] = field(default_factory=dict)
    conclusion: str = "success"


def modules(count: int) -> dict[str, str]:
    return {f"pkg/module_{number}.py": f"VALUE = {number}\n" for number in range(count)}


def no_trigger(github: FakeGitHub) -> Scene:
    return Scene(events.mention(github, "Looks good to me."), conclusion="skipped")


def pr_mention(github: FakeGitHub) -> Scene:
    pull = github.open_pull(modules(30))
    for _ in range(20):
        github.comment(pull, REMARK)
    steps = [
        update_comment("Working."),
        call("Write", file_path="NOTES.md", content="A note.\n"),
        bash(f"git add NOTES.md && git commit -m 'Add a note' && {PUSH}"),
        update_comment("Added a note."),
        say("Added a note."),
    ]
    return Scene(events.mention(github, "@claude add a note", pull), steps)


def agent_run(github: FakeGitHub, turns: int = 1) -> Scene:
    steps = [call("Grep", pattern=f"add|word{turn}") for turn in range(turns)]
    return Scene(events.event(github), steps, {"prompt": "Check calc.py.", "claude_args": "--allowedTools Edit,Bash"})


def comments(github: FakeGitHub, count: int) -> Scene:
    issue = github.open_issue()
    for _ in range(count):
        github.comment(issue, REMARK)
    return Scene(events.mention(github, "@claude sum this up", issue))


def review_threads(github: FakeGitHub, count: int) -> Scene:
    pull = github.open_pull({"long.py": "pass\n" * count})
    for line in range(1, count + 1):
        github.inline(pull, REMARK, "long.py", line)
    return Scene(events.mention(github, "@claude sum this up", pull))


def files(github: FakeGitHub, count: int) -> Scene:
    return Scene(events.mention(github, "@claude sum this up", github.open_pull(modules(count))))


def findings(github: FakeGitHub, count: int) -> Scene:
    tool = "mcp__github_inline_comment__create_inline_comment"
    first, *rest = (call(tool, path=path, line=1, body=f"{path}: {REMARK}") for path in modules(count))
    inputs = {"prompt": "Review it.", "claude_args": f"--allowedTools {tool}"}
    return Scene(events.happened(github, github.open_pull(modules(count))), [sum(rest, first)], inputs)


def large_push(github: FakeGitHub, megabytes: int) -> Scene:
    steps = [bash(f"head -c {megabytes}M /dev/urandom > blob && git add blob && git commit -m Blob && {PUSH}")]
    return Scene(events.mention(github, "@claude add a blob"), steps, {"claude_args": "--allowedTools Bash"})


def tracked_files(github: FakeGitHub, count: int) -> Scene:
    """Each command is watched for whether it changed the checkout."""
    github.commit(modules(count))
    steps = [call("Write", file_path="NOTES.md", content="A note.\n"), *[bash("sh -c true")] * 5]
    return Scene(events.mention(github, "@claude add a note"), steps)


def left_uncommitted(github: FakeGitHub, count: int, **inputs: str) -> Scene:
    github.commit(modules(count))
    return Scene(events.mention(github, "@claude rename it"), [bash("sed -i s/VALUE/NUMBER/ pkg/*.py")], inputs)


def instructions(github: FakeGitHub, count: int) -> Scene:
    """The pull request changes what each of them imports."""
    folders = [f"part{number}" for number in range(count)]
    github.commit({f"{folder}/{name}": "See @README.md\n" for folder in folders for name in ("CLAUDE.md", "README.md")})
    pull = github.open_pull({f"{folder}/README.md": "Changed.\n" for folder in folders})
    return Scene(events.mention(github, "@claude sum this up", pull))


def locked_packages(github: FakeGitHub, count: int) -> Scene:
    entry = {"version": "1.0.0", "resolved": "https://packages.example.com/a.tgz", "integrity": "sha512-" + "a" * 88}
    packages = {f"node_modules/package-{number}": entry for number in range(count)}
    github.commit({"package-lock.json": json.dumps({"packages": packages}, indent=2)})
    return Scene(events.mention(github, "@claude sum this up"))


def verify_output(github: FakeGitHub, lines: int) -> Scene:
    steps = [call("Write", file_path="NOTES.md", content="A note.\n")]
    return Scene(events.mention(github, "@claude add a note"), steps, {"verify": f"seq {lines}"})


def rebase(github: FakeGitHub, count: int) -> Scene:
    pull = github.open_pull(modules(1))
    for number in range(1, count):
        github.push(pull, {f"more_{number}.py": "pass\n"})
    github.commit({"NOTES.md": "A note.\n"})
    steps = [bash("git fetch origin main && git rebase origin/main && git push --force-with-lease origin HEAD")]
    return Scene(events.mention(github, "@claude rebase", pull), steps)


def build(github: FakeGitHub, sandbox: str) -> Scene:
    """Many short processes that open many of the system's files, which is what an overlay slows most."""
    includes = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "string", "pthread", "sys/socket"))
    github.commit({f"part{n}.c": f'{includes}int part{n}(void) {{ return puts("{n}"); }}\n' for n in range(60)})
    steps = [bash("TIMEFORMAT=%R; time cc -O2 -shared -fPIC -o parts.so *.c; rm parts.so")]
    inputs = {"sandbox": sandbox, "claude_args": "--allowedTools Bash"}
    return Scene(events.mention(github, "@claude build it"), steps, inputs)


SPEED = {workload.__name__: workload for workload in (no_trigger, pr_mention, agent_run)}
GROWTH = {
    "comments": (comments, 300),
    "review threads": (review_threads, 50),
    "files": (files, 350),
    "turns": (agent_run, 30),
    "findings": (findings, 20),
    "MB pushed": (large_push, 20),
    "tracked files": (tracked_files, 3000),
    "files left uncommitted": (left_uncommitted, 200),
    "files in a patch": (partial(left_uncommitted, protected_paths="pkg/"), 200),
    "instruction files": (instructions, 50),
    "locked packages": (locked_packages, 2000),
    "lines printed by verify": (verify_output, 1_000_000),
    "commits rebased": (rebase, 20),
}
