"""The tool `run_check`, by which the agent names its check."""

import asyncio
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from handbell.checks.checker import Check, Checker
from handbell.checks.script import last_part
from handbell.domain.rules import RUN_CHECK
from handbell.domain.tool import Tool, ToolError
from handbell.runner.deadlines import OutOfTime
from handbell.text.sanitise import unix_lines
from handbell.text.templating import render
from handbell.work.savepoint import uninterrupted

DEFAULT_SECONDS = 600
LONGEST_COMMAND = 2000  # characters, since the comment quotes it whole
OTHER_CALLS_SECONDS = 120

_DESCRIPTION = (
    "Runs a test command with `bash -eo pipefail` in the folder that you started in, and returns its exit code and "
    "its output's end. What it changes in the checkout is undone."
)
_SCHEMA = {
    "properties": {
        "command": {"type": "string"},
        "tests": {
            "type": "array",
            "items": {"type": "string"},
            "description": "Paths of the test files and test data that you added or changed, if they hold no part of "
            "the fix. If the command passes, it is run again with all your other changes set aside.",
        },
        "timeout_seconds": {"type": "integer", "minimum": 1, "description": f"{DEFAULT_SECONDS} unless given."},
    },
    "required": ["command"],
}


@dataclass
class CheckTool:
    checker: Checker
    last: Check | None = None
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)  # held while the checkout is not the agent's to use
    _running: set[asyncio.Task[str]] = field(default_factory=set)
    _other_calls: set[str] = field(default_factory=set)  # the ids of those that may be changing files just now

    def tools(self) -> list[Tool]:
        return [Tool(RUN_CHECK, _DESCRIPTION, _SCHEMA, self._call)]

    async def before_other_call(self, call_id: str, *, may_write: bool) -> None:
        """Subagents work side by side, and none of their calls may meet a checkout whose change is set aside."""
        async with self._lock:
            if may_write:
                self._other_calls.add(call_id)

    def after_other_call(self, call_id: str) -> None:
        self._other_calls.discard(call_id)

    async def stop(self) -> None:
        """Returns when no check runs, and the checkout is as the agent left it."""
        for task in self._running:
            task.cancel()
        await uninterrupted(asyncio.gather(*self._running, return_exceptions=True))

    async def _call(self, arguments: dict[str, Any]) -> str:
        # In a task of its own, because the SDK does not wait for a call that it cancels.
        task = asyncio.create_task(self._run(self._read(arguments)))
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return await task

    async def _run(self, check: Check) -> str:
        async with self._lock:
            await self._wait_for_other_calls()
            try:
                checked = await self.checker.run(check)
                self.last = check
            except OutOfTime:
                raise ToolError("The run's time limit was reached, so the check was stopped.") from None
        return render("checks/result.md", check=check, checked=checked, last_part=last_part)

    async def _wait_for_other_calls(self) -> None:
        try:
            async with asyncio.timeout(OTHER_CALLS_SECONDS):
                while self._other_calls:  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
        except TimeoutError:
            self._other_calls.clear()  # the end of one may have gone unreported
            raise ToolError("A subagent's command is still running. Call again when it has ended.") from None

    def _read(self, arguments: dict[str, Any]) -> Check:
        command = unix_lines(arguments["command"]).strip()
        if not command or "\0" in command:
            raise ToolError("`command` is empty or not text. Give one that runs the tests, such as `pytest -q`.")
        if len(command) > LONGEST_COMMAND:
            raise ToolError(f"`command` has over {LONGEST_COMMAND} characters. Put the test in a file, and run that.")
        if not self.checker.permission.allows(command):
            raise ToolError(
                "Here a check can only repeat a command that Bash has run. Run exactly this command with Bash first. "
                "If Bash is denied it, choose one that you may run."
            )
        tests = [self._test_path(given) for given in arguments.get("tests") or ()]
        return Check("agent", command, tests, arguments.get("timeout_seconds", DEFAULT_SECONDS))

    def _test_path(self, given: str) -> PurePosixPath:
        cwd = self.checker.cwd
        root = self.checker.found.root if self.checker.found else cwd
        path = Path(os.path.normpath(cwd / given.partition("::")[0].strip()))  # `::` begins the name of one test
        with suppress(OSError, ValueError):
            real = path.parent.resolve() / path.name
            if real != root and os.path.lexists(real):
                return PurePosixPath(real.relative_to(root).as_posix())
        raise ToolError(
            f"`tests` has {given!r}, which is no file or folder inside the checkout. Give paths from {cwd}, "
            "with no pattern, of tests that exist now."
        )
