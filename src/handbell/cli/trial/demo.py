"""The demo: an ordinary rehearsal, in a small repository with a bug."""

import tempfile
from contextlib import nullcontext
from pathlib import Path

import yaml

from handbell.cli.trial.options import EventOptions, RunOptions, StepOptions
from handbell.cli.trial.run import run_trial
from handbell.rehearsal.bare import Git
from handbell.rehearsal.model import ScriptedModel
from handbell.rehearsal.script import Asked, Reply, Step, bash, call, say, update_comment

_TASKS = ("Reproduce the lost cent", "Fix `split_bill`", "Run the tests and push")
_BUG = "    return [cents // people] * people"
_FIX = (
    "    share, left_over = divmod(cents, people)\n    return [share + 1] * left_over + [share] * (people - left_over)"
)
_ANSWER = (
    "`split_bill` rounded every share down and dropped the remainder. It now hands out the left-over cents one each, "
    "so `split_bill(1000, 3)` is `[334, 333, 333]`. Both tests pass."
)


def run_demo(options: RunOptions, *, live: bool) -> bool:
    demo = yaml.safe_load(Path(__file__).with_name("demo.yml").read_bytes())
    model = nullcontext() if live else ScriptedModel(*_script())
    with tempfile.TemporaryDirectory(prefix="handbell-demo-") as folder, model as script:
        _make_repository(Git(Path(folder)), demo["files"])
        asked = EventOptions(issue=demo["issue"], comment=demo["comment"])
        return run_trial(Path(folder), StepOptions(), asked, options, script)


def _make_repository(git: Git, files: dict[str, str]) -> None:
    for name, text in files.items():
        (git.path / name).parent.mkdir(parents=True, exist_ok=True)
        (git.path / name).write_bytes(text.encode())
    git("init", "--initial-branch=main")
    git("remote", "add", "origin", "https://example.com/demo/bills")
    git("add", "--all")
    git("commit", "--message", "Split a bill between people")


def _script() -> list[Step]:
    return [
        _progress(0) + call("Read", file_path="bills.py"),
        bash("python3 -m unittest"),
        _progress(1) + call("Edit", file_path="bills.py", old_string=_BUG, new_string=_FIX),
        _progress(2) + bash("python3 -m unittest"),
        _stop_unless_tests_pass,
        bash('git add bills.py && git commit -m "Share out the left-over cents of a bill"'),
        bash("git push origin HEAD"),
        update_comment(f"{_ANSWER}\n\n*Written by the demo's scripted model.*"),
        say(_ANSWER),
    ]


def _progress(done: int) -> Reply:
    return update_comment("\n".join(f"- [{'x' if index < done else ' '}] {task}" for index, task in enumerate(_TASKS)))


def _stop_unless_tests_pass(asked: Asked) -> Reply | None:
    """Even a script should not claim what did not happen."""
    tests = asked.results[-1]
    return say(f"The scripted fix could not be tested:\n\n```\n{tests.text}\n```") if tests.is_error else None
