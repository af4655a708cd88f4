"""Runs checks, one at a time: on the files as they are, on a commit, or without the agent's change."""

import asyncio
import re
import time
from collections.abc import Collection, Mapping
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from handbell.auth.model import CLOUD_SECRETS
from handbell.checkout.state import Checkout
from handbell.checks.files import Files, Switcher, Traces, has_built, read_files
from handbell.checks.permission import Capped, Permission
from handbell.checks.script import Script
from handbell.domain.ledger import Checked, ScriptResult, Source
from handbell.domain.plan import Plan
from handbell.forge.write_gate import WriteGate
from handbell.git.trees import changes, with_changes
from handbell.runner.deadlines import OutOfTime
from handbell.runner.processes import Processes
from handbell.runner.services import Services


@dataclass(frozen=True)
class Check:
    source: Source
    script: str
    tests: Collection[PurePosixPath] = ()  # files and folders, from the checkout's root
    seconds: float | None = None


@dataclass
class Checker:
    services: Services
    plan: Plan
    processes: Processes
    gate: WriteGate | None
    cwd: Path
    found: Checkout | None  # as the agent found it

    def __post_init__(self) -> None:
        self._switcher = self.found and Switcher(self.found, self.plan.overlaid)
        self.permission = Permission(self.plan)
        self._env: dict[str, str] = {}
        self._old_trees: set[str] = set()  # without the change, on which a script is run only once
        self._last_output = ""  # for the comment, if the run ends during a check
        self._results: dict[tuple[Source, str, str], ScriptResult] = {}  # for whose reuse, the script and the tree

    def read_settings(self, report: Mapping[str, Any]) -> None:
        """Claude Code gives its commands the `env` of its settings. The way to the model is no check's business."""
        self.permission.read_settings(report)
        given = report.get("effective", self.plan.settings).get("env", {})
        names = given.keys() - {*CLOUD_SECRETS, *self.plan.sandbox.withheld_variables}
        self._env = {name: str(given[name]) for name in names if not name.startswith(("ANTHROPIC_", "CLAUDE_CODE_"))}

    async def run(self, check: Check, commit: str = "", *, is_final: bool = False) -> Checked:
        """On exactly the files of `commit`, or without one on the files as they are."""
        files = await self.files()
        shown = await self._with_earlier_changes(commit) if commit else ""
        tree, self._last_output = files.tree if files else "", ""
        if files and commit:
            tree = await files.git("rev-parse", f"{commit}^{{tree}}")
        checked = partial(Checked, check.source, check.script, tree=tree, is_final=is_final)
        try:
            done = checked(await self._result(check, files, shown, commit, is_final=is_final))
        except (asyncio.CancelledError, OutOfTime):
            self.services.ledger.add(checked(ScriptResult(None, self._last_output)))
            raise
        self.services.ledger.add(done)
        # What is left to ask: whether the agent's tests prove anything, or whether `verify` failed before too.
        if files and (done.result.passed and check.tests if check.source == "agent" else not done.result.passed):
            with suppress(Capped):
                since = time.time()
                if without := await self._without_change(check, files, tree, is_final=is_final):
                    self.services.ledger.add(done := replace(done, without_change=without))
                if await has_built(files.git, since=since):
                    self.services.log.info("That has built the old code, so the change is built again.")
                    await self._execute(check, files, shown, commit)
        return done

    def forget_failures(self) -> None:
        """For after the agent's commands, which may have mended what git ignores, such as an installed dependency."""
        self._results = {key: each for key, each in self._results.items() if not each.code or key[2] in self._old_trees}

    async def files(self) -> Files | None:
        return await read_files(self.found.git, self.found) if self.found else None

    async def _without_change(self, check: Check, files: Files, tree: str, *, is_final: bool) -> ScriptResult | None:
        """On the files as the run found them, with the tests as `tree` has them. Nothing if it would show nothing."""
        assert self.found
        git, start = self.found.git, self.found.tree
        made = await changes(git, start, await self._with_earlier_changes(tree))
        tests = [each for each in made if any(map(PurePosixPath(each.path).is_relative_to, check.tests))]
        if len(tests) == len(made) or (check.tests and not tests):
            return None
        self._old_trees.add(old := await with_changes(git, start, tests))
        result = await self._result(check, files, old, self.found.head, is_final=is_final)
        # A `verify` that fails for the lack of a new file says nothing about the old code.
        named = {self.cwd / word for word in re.findall(r"[\w./-]+", f"{check.script} {result.output}")}
        lacks_file = any(each.is_added and git.root / each.path in named for each in made)
        return None if check.source == "verify" and lacks_file and not result.passed else result

    async def _with_earlier_changes(self, commit: str) -> str:
        """What earlier steps changed in tracked files is in no commit, and a check may need it."""
        assert self.found
        git, head, earlier = self.found.git, self.found.head, []
        if self.found.modified:
            own = {each.path for each in await changes(git, head, commit)}
            earlier = [each for each in await changes(git, head, self.found.tree) if each.path not in own]
        return await with_changes(git, commit, earlier)

    async def _result(self, check: Check, files: Files | None, tree: str, head: str, *, is_final: bool) -> ScriptResult:
        """Only a final run reuses a result."""
        seen = tree or (files.tree if files and files.is_all_in_tree else "")
        if is_final and (known := self._results.get((check.source, check.script, seen))):
            return known
        is_alone = not self.processes.leftovers()  # a server of the agent's could make it pass, or fail
        result = await self._execute(check, files, tree, head)
        if seen:
            self._results["agent", check.script, seen] = result
            if check.source == "verify" or (is_alone and result.passed):
                self._results["verify", check.script, seen] = result
        return result

    async def _execute(self, check: Check, files: Files | None, tree: str, head: str) -> ScriptResult:
        """Only the workflow's own script on the repository's own code may write to the forge."""
        log, is_verify = self.services.log, check.source == "verify"
        if not is_verify:
            self.permission.spend(check.script)
        name = "`verify`" if is_verify else "the agent's check"
        log.info(f"Running {name}{' without the change' if tree in self._old_trees else ''}.")
        code, traces, script = None, Traces(), Script(check.script, self.processes, self.cwd, self._env)
        try:
            async with AsyncExitStack() as stack:
                if self._switcher and files:
                    await stack.enter_async_context(self._switcher.showing(files, tree, head, traces))
                if self.gate and (self.plan.sandbox.fork or not is_verify):
                    stack.enter_context(self.gate.allowing(replace(self.gate.policy, scope="nothing")))
                if is_verify:  # a daemon that hid from the script's end must not outlast the limits
                    stack.push_async_callback(self.processes.end_leftovers)
                with suppress(TimeoutError):
                    async with self.services.deadlines.within(self.plan.limits.minutes), asyncio.timeout(check.seconds):
                        code = await script.run()
        finally:
            self._last_output = output = script.output(log.redact)
            log.group("It was stopped" if code is None else f"It ended with exit code {code}", output)
        return ScriptResult(code, output, tuple(traces.restored), tuple(traces.lost))
