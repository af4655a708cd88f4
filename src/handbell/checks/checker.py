"""Runs checks, one at a time: on the files as they are, on a commit, or without the agent's change."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath

from handbell.checkout.state import Checkout
from handbell.checks.files import Files, Switcher, read_files
from handbell.checks.permission import Permission
from handbell.checks.script import Script
from handbell.domain.evidence import Checked, ScriptResult, Source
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
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)  # held while the checkout is not the agent's to use

    def __post_init__(self) -> None:
        self._switcher = self.found and Switcher(self.found, self.plan.overlaid)
        self.permission = Permission(self.plan)
        self._results: dict[tuple[str, str], ScriptResult] = {}  # by script and tree

    async def run(self, check: Check, commit: str = "", *, is_final: bool = False, reuse: bool = False) -> Checked:
        """On exactly the files of `commit`, or without one on the files as they are."""
        files = await self._files()
        shown = await self._with_earlier_changes(commit) if commit else ""
        tree = files.tree if files else ""
        if files and commit:
            tree = await files.git("rev-parse", f"{commit}^{{tree}}")
        checked = partial(Checked, check.source, check.script, tree=tree, is_final=is_final)
        script = Script(check.script, self.processes, self.cwd)
        try:
            done = checked(await self._result(check, script, files, shown, reuse=reuse))
        except (asyncio.CancelledError, OutOfTime):
            self.services.ledger.add(checked(ScriptResult(None, script.output(self.services.secrets.redact))))
            raise
        self.services.ledger.add(done)
        return done

    async def run_without_change(self, check: Check, checked: Checked, *, reuse: bool = False) -> Checked:
        """On the files as the run found them, with only the check's tests as they were checked."""
        if not (tree := await self._without_change(check, checked)):
            return checked
        script = Script(check.script, self.processes, self.cwd)
        result = await self._result(check, script, await self._files(), tree, reuse=reuse, where=" without the change")
        self.services.ledger.add(checked := replace(checked, without_change=result))
        return checked

    async def _without_change(self, check: Check, checked: Checked) -> str:
        """Nothing if the tests are all that has changed."""
        if not self.found:
            return ""
        git, start = self.found.git, self.found.tree
        made = await changes(git, start, await self._with_earlier_changes(checked.tree))
        tests = [each for each in made if any(map(PurePosixPath(each.path).is_relative_to, check.tests))]
        return await with_changes(git, start, tests) if len(tests) < len(made) else ""

    async def _with_earlier_changes(self, commit: str) -> str:
        """What earlier steps changed in tracked files is in no commit, and a check may need it."""
        assert self.found
        git, head, earlier = self.found.git, self.found.head, []
        if self.found.modified:
            own = {each.path for each in await changes(git, head, commit)}
            earlier = [each for each in await changes(git, head, self.found.tree) if each.path not in own]
        return await with_changes(git, commit, earlier)

    async def _files(self) -> Files | None:
        return await read_files(self.found.git, self.found) if self.found else None

    async def _result(
        self, check: Check, script: Script, files: Files | None, tree: str, *, reuse: bool, where: str = ""
    ) -> ScriptResult:
        log, name = self.services.log, "`verify`" if check.source == "verify" else "the agent's check"
        key = (check.script, tree or (files.tree if files and files.is_all_in_tree else ""))
        if reuse and key in self._results:
            return self._results[key]
        if check.source == "agent":
            self.permission.spend(check.script)
        log.info(f"Running {name}{where}.")
        code, restored = None, []
        try:
            async with AsyncExitStack() as stack:
                if self._switcher and files:
                    restored = await stack.enter_async_context(self._switcher.showing(files, tree))
                await stack.enter_async_context(self._limited(check))
                if check.source == "verify":  # a daemon that hid from the script's end must not outlast the limits
                    stack.push_async_callback(self.processes.end_leftovers)
                code = await script.run()
        finally:
            output = script.output(log.redact)
            log.group("It was stopped" if code is None else f"It ended with exit code {code}", output)
        result = ScriptResult(code, output, tuple(restored))
        if key[1]:
            self._results[key] = result
        return result

    @asynccontextmanager
    async def _limited(self, check: Check) -> AsyncIterator[None]:
        """In time, and in what it may write. Only the workflow's own script on the repository's own code may write."""
        may_write = check.source == "verify" and not self.plan.sandbox.fork
        gate = None if may_write else self.gate
        with gate.allowing(replace(gate.policy, scope="nothing")) if gate else nullcontext(), suppress(TimeoutError):
            async with self.services.deadlines.within(self.plan.limits.minutes), asyncio.timeout(check.seconds):
                yield
