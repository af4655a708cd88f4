"""One conversation with Claude Code, through the SDK."""

import asyncio
import json
import logging
from asyncio.subprocess import Process
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, SdkMcpTool, create_sdk_mcp_server

from handbell.agent import ending
from handbell.agent.hooks import Hooks
from handbell.agent.startup import check_grants, check_model, check_settings, compare_startup
from handbell.agent.transcript import Message, Transcript
from handbell.agent.transport import ProcessTransport, ask_claude
from handbell.checks.tool import CheckTool
from handbell.claude.calls import Activity
from handbell.domain.errors import Problem
from handbell.domain.ledger import CommitDenied
from handbell.domain.outcome import Ending, Outcome, out_of_time
from handbell.domain.plan import Plan
from handbell.domain.tool import Tool
from handbell.report.analysis import analyse
from handbell.runner.services import Services
from handbell.secrets.matcher import redact_data
from handbell.text.templating import render

WRAP_UP_SECONDS = 25
INTERRUPT_SECONDS = 1  # after a `stop`, taken from the time in which delivery must save the work

# Whatever the SDK would log reaches the user as the run's outcome, redacted.
logging.getLogger("claude_agent_sdk").addHandler(logging.NullHandler())


@dataclass(kw_only=True)
class Session:
    claude: Process
    plan: Plan
    servers: Mapping[str, Sequence[Tool]]
    transcript: Transcript
    services: Services
    cwd: Path
    verbose: bool
    checks: CheckTool
    after_command: Sequence[Callable[[], Awaitable[None]]]
    new_messages: Callable[[], Sequence[str]] | None  # what people have asked meanwhile, in a run that listens
    keep_answer: Callable[[str], None] | None  # in such a run, given each final message before the next response
    was_stopped: Callable[[], bool]  # by a person's comment
    chosen_model: str  # by the asker

    def __post_init__(self) -> None:
        self._log = self.services.log
        send = self._send_new_messages if self.new_messages else None
        self._hooks = Hooks(self.plan, self.transcript, self.services, self.cwd, self.checks, self.after_command, send)
        self._is_connected = self._has_started = False
        self._verdict: Message | None = None
        self._refusal: Outcome | None = None
        self._enough = asyncio.Event()  # the response under way is not to be waited for
        self._background_tasks: Sequence[Message] = ()
        self._sdk_error = ""
        self._transport = ProcessTransport(self.claude, self._observe)
        self._client = ClaudeSDKClient(self._options(), self._transport)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, error: object, *_details: object) -> None:
        try:
            await self.checks.stop()
            if not error:
                await self._transport.finish()
            elif self.was_stopped() and self.transcript.turns and not self.transcript.last_result:
                with suppress(Exception):
                    async with asyncio.timeout(INTERRUPT_SECONDS):
                        await self._client.interrupt()
                        async for _ in self._client.receive_response():
                            pass  # until the result, since only that says what the run has cost
        finally:
            if reason := self._hooks.commits.denial:
                self.services.ledger.add(CommitDenied(reason))
            self.transcript.close(self._verdict)
            if self._is_connected:  # an interrupted `connect` disconnects by itself, and two at once fail
                await self._client.disconnect()

    @property
    def has_turns_left(self) -> bool:
        return self._hooks.has_turns_left

    @property
    def actions(self) -> int:
        return sum(call.activity in (Activity.EDIT, Activity.RUN) for call in analyse(self.transcript.messages).calls)

    async def end_leftover_processes(self) -> None:
        """Claude Code is asked to end its own background tasks, since one that dies would start a turn."""
        for task in self._background_tasks:
            with suppress(Exception):  # it has just ended
                await self._client.stop_task(task["task_id"])
        await self.checks.checker.processes.end_leftovers()

    async def start(self) -> Outcome:
        return await self._converse(self._first_response())

    async def resume(self, blocks: Sequence[str]) -> Outcome:
        """One more response, within what is left of the run's limits."""
        if self.keep_answer:
            self.keep_answer(self.transcript.answer)
        self._hooks.is_resumed, self._hooks.is_stopped, self._verdict = True, False, None
        self.transcript.last_result = None  # which must not pass for this response's, if Claude Code dies
        return await self._converse(self._respond(blocks))

    async def _converse(self, response: Coroutine[None, None, None]) -> Outcome:
        limits = self.plan.limits
        responding = asyncio.create_task(response)
        try:
            finished = await self._wait_for(responding, self.services.deadlines.left_of(limits.minutes))
            if self._refusal:
                self.claude.terminate()
                return self._refusal
            outcome = self._outcome_of(responding) if finished else out_of_time(limits.minutes)
            if not outcome:
                code, stderr = await self._transport.finish()
                return ending.crash(code, stderr or self._sdk_error, had_started=self._has_started)
            if outcome.gets_wrap_up:
                await self.checks.stop()
                await self._wrap_up(responding, outcome.ending)
            return replace(outcome, answer=self.transcript.answer or outcome.answer)
        finally:
            self._hooks.is_stopped = True
            responding.cancel()

    def _outcome_of(self, responding: asyncio.Task[None]) -> Outcome | None:
        """None if Claude Code died."""
        if isinstance(error := responding.exception(), Problem):
            raise error
        self._sdk_error = str(error or "")
        # A result that was given while a background task ran was not meant to be the last.
        was_cut_off = self._background_tasks and self.claude.stdout and self.claude.stdout.at_eof()
        self._verdict = None if error or was_cut_off else self.transcript.last_result
        if self._verdict and self._hooks.ran_out_of_turns and self._verdict.get("structured_output") is None:
            return ending.outcome_of({"subtype": "error_max_turns"}, self.plan)
        return ending.outcome_of(self._verdict, self.plan) if self._verdict else None

    async def _first_response(self) -> None:
        await self._client.connect()
        self._is_connected = True
        report = await ask_claude(self._client, "get_settings")
        for warning in check_settings(self.plan, report, self.cwd):
            self._log.warning(warning)
        check_grants(self.plan, report, await ask_claude(self._client, "list_permission_rules"))
        if self.chosen_model:
            check_model(self.chosen_model, report or {"effective": self.plan.settings})
        self._hooks.commits.read_settings(report)
        self.checks.checker.read_settings(report)
        await self._respond(self.plan.prompt.blocks)

    async def _respond(self, blocks: Sequence[str]) -> None:
        async def message() -> AsyncIterator[Message]:
            yield _user_message(blocks)

        await self._client.query(message())
        async for _ in self._client.receive_response():
            pass  # `_observe` has seen it already, as Claude Code wrote it

    async def _send_new_messages(self) -> None:
        """Past the SDK, which would wait for a response of their own."""
        if self.new_messages and (blocks := self.new_messages()):
            await self._transport.write(json.dumps(_user_message(blocks)) + "\n")

    async def _wait_for(self, responding: asyncio.Task[None], seconds: float | None) -> bool:
        enough = asyncio.create_task(self._enough.wait())
        try:
            await asyncio.wait([responding, enough], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            enough.cancel()
        return responding.done()

    async def _wrap_up(self, responding: asyncio.Task[None], limit: Ending) -> None:
        """One more response, for the agent to say where it stands. The outcome is the same if that fails."""
        with suppress(Exception):
            async with asyncio.timeout(WRAP_UP_SECONDS):
                if not responding.done():
                    await self._client.interrupt()
                    await responding
                    self._verdict = self.transcript.last_result
                self._hooks.is_wrapping_up = True
                last = asyncio.create_task(self._respond([render("agent/wrap_up.md", limit=limit)]))
                try:
                    if not await self._wait_for(last, None):
                        await self._client.interrupt()
                    await last
                finally:
                    last.cancel()

    def _observe(self, message: Message) -> None:
        self.transcript.add(message)
        self._hooks.observe(message)
        if self.verbose:
            self._log.info(json.dumps(redact_data(message, self._log.redact), ensure_ascii=False))
        match message:
            case {"type": "system", "subtype": "init"} if not self._has_started:
                self._has_started = True
                self._log.info(f"Claude Code {message.get('claude_code_version')} started with {message.get('model')}.")
                for difference in compare_startup(self.plan.tools, message):
                    self._log.warning(difference)
            case {"type": "system", "subtype": "api_retry", "error_status": 401 | 403 as status, "attempt": 2}:
                # Once may be a token that has just expired. Left alone, Claude Code goes on for three minutes.
                self._refusal = ending.provider_error(status, "it does not accept the credential.")
                self._enough.set()
            case {"type": "system", "subtype": "api_retry"}:
                self._log.info(f"The model's provider failed ({message.get('error_status')}). Trying again.")
            case {"type": "system", "subtype": "background_tasks_changed", "tasks": tasks}:
                self._background_tasks = tasks
            case {"type": "user", "tool_use_result": _} if self._hooks.is_wrapping_up:
                self._enough.set()

    def _options(self) -> ClaudeAgentOptions:
        servers = {
            name: create_sdk_mcp_server(name, tools=[self._served(tool) for tool in tools])
            for name, tools in self.servers.items()
        }
        return ClaudeAgentOptions(
            mcp_servers=dict(servers),
            # Without this, a resumed session would replay its first run's system prompt and tools.
            system_prompt={"type": "preset", "preset": "claude_code", "snapshot": False},
            wait_for_background_agents=True,
            hooks=self._hooks.matchers(),
        )

    def _served(self, tool: Tool) -> SdkMcpTool[Any]:
        async def handle(arguments: dict[str, Any]) -> dict[str, Any]:
            try:
                text, failed = await tool.call(arguments), False
            except Exception as error:  # no tool's failure may end the run
                text, failed = str(error) or type(error).__name__, True
            return {"content": [{"type": "text", "text": self._log.redact(text)}], "is_error": failed}

        return SdkMcpTool(tool.name, tool.description, {"type": "object", "properties": {}, **tool.schema}, handle)


def _user_message(blocks: Sequence[str]) -> Message:
    content = [{"type": "text", "text": block} for block in blocks]
    return {"type": "user", "message": {"role": "user", "content": content}, "parent_tool_use_id": None}
