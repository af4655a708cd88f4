"""The demo: an ordinary rehearsal, in a small repository with a bug."""

import tempfile
from contextlib import nullcontext
from pathlib import Path

import yaml

from handbell.cli.trial.options import EventOptions, RunOptions, StepOptions
from handbell.cli.trial.run import run_trial
from handbell.rehearsal.bare import LocalGit
from handbell.rehearsal.script import ModelRequest, Reply, ScriptedModel, Step, bash, call, say

_LAST_TEST = "[300, 300, 300])"
_NEW_TEST = "\n\n    def test_no_cent_is_lost(self):\n        self.assertEqual(split_bill(1000, 3), [334, 333, 333])"
_BUG = "    return [cents // people] * people"
_FIX = (
    "    share, left_over = divmod(cents, people)\n    return [share + 1] * left_over + [share] * (people - left_over)"
)
_ANSWER = (
    "`split_bill` rounded every share down and dropped the remainder. It now hands out the left-over cents one each, "
    "so `split_bill(1000, 3)` is `[334, 333, 333]`. I added a test for it.\n\n"
    "*Written by the demo's scripted model.*"
)


def run_demo(options: RunOptions, *, live: bool) -> bool:
    demo = yaml.safe_load(Path(__file__).with_name("demo.yml").read_bytes())
    model = nullcontext() if live else ScriptedModel(*_script())
    with tempfile.TemporaryDirectory(prefix="handbell-demo-") as folder, model as script:
        _make_repository(LocalGit(Path(folder)), demo["files"])
        asked = EventOptions(issue=demo["issue"], comment=demo["comment"])
        return run_trial(Path(folder), StepOptions(), asked, options, script)


def _make_repository(git: LocalGit, files: dict[str, str]) -> None:
    for name, text in files.items():
        (git.path / name).parent.mkdir(parents=True, exist_ok=True)
        (git.path / name).write_bytes(text.encode())
    git("init", "--initial-branch=main")
    git("remote", "add", "origin", "https://example.com/demo/bills")
    git("add", "--all")
    git("commit", "--message", "Split a bill between people")


def _script() -> list[Step]:
    return [
        call("Read", file_path="bills.py") + call("Read", file_path="test_bills.py"),
        _fix_check_and_commit,
        say(_ANSWER),
    ]


def _fix_check_and_commit(asked: ModelRequest) -> Reply:
    reply = call("Edit", file_path="test_bills.py", old_string=_LAST_TEST, new_string=_LAST_TEST + _NEW_TEST)
    reply += call("Edit", file_path="bills.py", old_string=_BUG, new_string=_FIX)
    if "run_check" in asked.prompt:  # without a sandbox the agent may run no tests, and only `verify` runs them
        reply += call("mcp__checks__run_check", command="python3 -m unittest", tests=["test_bills.py"])
    return reply + bash('git commit -am "Share out the left-over cents of a bill"')
