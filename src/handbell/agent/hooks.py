"""What handbell does before and after each of the agent's tool calls, and the advice that it gives."""

import math
import os
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten
from typing import TYPE_CHECKING, Any, cast

from claude_agent_sdk import HookMatcher

from handbell.agent.commit_watch import CommitWatch
from handbell.agent.transcript import Message, Transcript
from handbell.checks.permission import Capped
from handbell.checks.tool import CheckTool
from handbell.claude.calls import EDITING_TOOLS, MANY_REPEATS, Repeats, ToolCall
from handbell.domain.ledger import HostRefused
from handbell.domain.plan import Limits, Plan
from handbell.domain.rules import CHECKS, CUSTOM, FILE_OPS, RUN_CHECK, mcp_name
from handbell.runner.services import Services
from handbell.text.templating import render
from handbell.work.new_files import edited

if TYPE_CHECKING:
    from claude_agent_sdk.types import HookEvent

SUBJECT_WIDTH = 160
CHECK_WAIT_SECONDS = 6 * 3600  # a call waits for a check under way, which may last as long as a job
_CUSTOM_TOOL, _CHECK_TOOL = mcp_name(CUSTOM, ""), mcp_name(CHECKS, RUN_CHECK)
_AFTER_TURN = cast("HookEvent", "PostToolBatch")  # the SDK passes it on, but its type lacks it
REMINDERS_AT = (0.5, 0.75)
_UNAUTHORISED = r"\b(HTTP\S*|status|code|error)\W{0,4}E?401\b|\b401\W{0,3}Unauthori[sz]ed|^401$"
_DISTRUSTED = (
    r"certificate signed by unknown authority|unable to get local issuer|CERTIFICATE_VERIFY_FAILED"
    r"|UNABLE_TO_VERIFY_LEAF|PKIX path building|UnknownIssuer"
)
# For each value of `bypass_relay`: the service's own words for a placeholder, and what names the service.
_SIGNS = {
    "github": (r"Bad credentials|Invalid username or (token|password)", r"github|ghcr\.io|GH_TOKEN"),
    "model": (r"invalid x-api-key|Invalid bearer token", r"anthropic"),
}


@dataclass
class Hooks:
    plan: Plan
    transcript: Transcript
    services: Services
    cwd: Path
    checks: CheckTool
    after_command: Sequence[Callable[[], Awaitable[None]]]  # each checks what the command did to the checkout
    send_new_messages: Callable[[], Awaitable[None]] | None  # in a run that listens
    is_wrapping_up: bool = False
    is_stopped: bool = False  # between responses, where a background task's end can still start a turn
    is_resumed: bool = False
    ran_out_of_turns: bool = False

    def __post_init__(self) -> None:
        self._log = self.services.log
        branch = self.plan.branch.name if self.plan.branch else "HEAD"
        self.commits = CommitWatch(branch, by_api=self.plan.tools.server(FILE_OPS) is not None)
        self._coach = Coach(self.plan.limits, self.plan.bypassed)
        self._permission = self.checks.checker.permission
        self._hosts_named = 0
        self._pending: dict[str, ToolCall] = {}  # by id: handbell let them pass, and Claude Code may yet refuse them

    def matchers(self) -> "dict[HookEvent, list[HookMatcher]]":
        after_edit = HookMatcher(matcher="|".join(EDITING_TOOLS), hooks=[self._after_edit])
        after_call = [HookMatcher(matcher="Bash", hooks=[self._after_command, self._hint_at_relay])]
        after_call.append(HookMatcher(matcher=f"{_CUSTOM_TOOL}.*", hooks=[self._after_command]))
        if self.plan.sandbox.applies:
            after_call.append(HookMatcher(matcher="Bash|WebFetch", hooks=[self._name_refused_hosts]))
        acts_after_turn = self.plan.limits.turns or self.send_new_messages
        return {
            "PreToolUse": [HookMatcher(hooks=[self._before_call], timeout=CHECK_WAIT_SECONDS)],
            "PostToolUse": [after_edit, *after_call],
            "PostToolUseFailure": [*after_call, HookMatcher(matcher="mcp__.*", hooks=[self._hint_at_relay])],
            _AFTER_TURN: [HookMatcher(hooks=[self._after_turn])] if acts_after_turn else [],
            "Stop": [HookMatcher(hooks=[self._before_stop])],
        }

    def observe(self, message: Message) -> None:
        """No hook fires for a call that Claude Code refuses, but its result says so."""
        for result in message.get("tool_result_meta") or ():
            self.checks.after_other_call(result.get("id"))
            if not (call := self._pending.pop(result.get("id"), None)):
                continue
            if result.get("permission_decision", {}).get("decision") == "reject":
                self._permission.refund(_command(call))
                self.commits.refused(call, by=result.get("refused_by", ""))
            else:
                self.commits.ran(call)

    async def _before_call(self, hook: Any, *_: object) -> Any:
        call = ToolCall(tool=hook["tool_name"], arguments=hook["tool_input"], turn=self.transcript.turns - 1)
        if reason := self._refusal(call, hook):
            return _decision(permissionDecision="deny", permissionDecisionReason=reason)
        self._pending[hook.get("tool_use_id", "")] = call
        may_write = call.tool in ("Bash", *EDITING_TOOLS) or call.tool.startswith(_CUSTOM_TOOL)
        await self.checks.before_other_call(hook.get("tool_use_id", ""), may_write=may_write)
        if call.tool == "Skill" or (call.tool == _CHECK_TOOL and hook.get("agent_type")):
            self._permission.note_unknown_hooks()
        if hook.get("agent_id"):  # a subagent's turns are not the run's
            return {}
        self._log.info(f"Turn {call.turn + 1}: {call.tool} {_subject(call, self.cwd)}".strip())
        advice = self._coach.advise(call, seconds=self.services.deadlines.elapsed)
        return _decision(additionalContext=advice) if advice else {}

    def _refusal(self, call: ToolCall, hook: Any) -> str:
        if self.is_stopped:
            return render("agent/stopped.md")
        if call.tool in EDITING_TOOLS and (path := self._edited_file(hook)):
            real = Path(os.path.realpath(path))
            if not self.plan.overlaid.isdisjoint((real, *real.parents)):
                return render("agent/overlaid.md")
        try:
            self._permission.spend(_command(call))
        except Capped as refusal:
            return str(refusal)
        return ""

    async def _after_edit(self, hook: Any, *_: object) -> Any:
        if path := self._edited_file(hook):
            response = hook.get("tool_response")
            is_new = isinstance(response, dict) and response.get("type") == "create"
            self.services.ledger.add(edited(path, created=is_new))
        self.checks.after_other_call(hook.get("tool_use_id", ""))
        return {}

    @property
    def has_turns_left(self) -> bool:
        return not self.plan.limits.turns or self.transcript.turns < self.plan.limits.turns

    async def _after_turn(self, hook: Any, *_: object) -> Any:
        if self.is_wrapping_up or hook.get("agent_id"):
            return {}
        if self.is_resumed and not self.has_turns_left:
            # Claude Code counts the turns of each response anew, and the limit is the run's.
            self.ran_out_of_turns = True
            return {"continue_": False}
        if self.send_new_messages and self.has_turns_left and not self.is_stopped:
            # Sent while Claude Code waits for this hook, they join these tool results and start no new response.
            await self.send_new_messages()
        return {}

    async def _after_command(self, hook: Any, *_: object) -> Any:
        if hook["tool_name"] == "Bash":
            self._permission.note_run(hook["tool_input"]["command"])
        try:
            for look in self.after_command:
                await look()
        finally:
            self.checks.after_other_call(hook.get("tool_use_id", ""))
        return {}

    async def _name_refused_hosts(self, hook: Any, *_: object) -> Any:
        """To a program, a refusal looks like a fault of the network, which the agent would try to get round."""
        refused = self.services.ledger.all(HostRefused)
        new, self._hosts_named = refused[self._hosts_named :], len(refused)
        return _remark(hook, render("agent/refused_hosts.md", hosts=[entry.host for entry in new])) if new else {}

    async def _hint_at_relay(self, hook: Any, *_: object) -> Any:
        response = hook.get("tool_response") or {}
        output = "\n".join([hook.get("error", ""), response.get("stdout", ""), response.get("stderr", "")])
        call = ToolCall(tool=hook["tool_name"], arguments=hook["tool_input"], turn=0, output=output)
        if hint := self._coach.relay_hint(call):
            self._log.notice(hint)
        return _remark(hook, hint) if hint else {}

    def _edited_file(self, hook: Any) -> Path | None:
        path = hook["tool_input"].get("file_path") or hook["tool_input"].get("notebook_path")
        return Path(hook.get("cwd") or self.cwd, path) if path else None

    async def _before_stop(self, hook: Any, *_: object) -> Any:
        """The SDK waits for subagents. A command may be a server that never ends, so there the agent decides, once."""
        tasks = hook.get("background_tasks") or ()
        if tasks and all(task["type"] == "shell" for task in tasks) and not self.is_wrapping_up:
            advice = self._coach.before_leaving(tasks)
            return {"decision": "block", "reason": advice} if advice else {}
        return {}


def _command(call: ToolCall) -> str:
    """What counts towards the caps here. A check counts its own runs."""
    return "" if call.tool == _CHECK_TOOL else call.argument("command")


def _decision(**fields: str) -> Message:
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **fields}}


def _remark(hook: Any, text: str) -> Message:
    """Words for the agent, beside a call's result."""
    return {"hookSpecificOutput": {"hookEventName": hook["hook_event_name"], "additionalContext": text}}


def _subject(call: ToolCall, cwd: Path) -> str:
    """The file, or the programs. Any other argument may hold a file's content, which the log must not show."""
    path = call.argument("file_path").removeprefix(f"{cwd}{os.sep}")
    return shorten(path or ", ".join(dict.fromkeys(command.action for command in call.commands)), SUBJECT_WIDTH)


class Coach:
    def __init__(self, limits: Limits, bypassed: Collection[str] = ()) -> None:
        self._signs = {service: signs for service, signs in _SIGNS.items() if service not in bypassed}
        self._limits = limits
        self._reminders = Counter[str]()
        self._repeats = Repeats()
        self._tasks_named: set[str] = set()

    def advise(self, call: ToolCall, *, seconds: float) -> str:
        """What to say beside a call's result. Usually nothing."""
        limits, times = self._limits, self._repeats.count(call)
        values = {
            "turns": self._left("turns", call.turn + 1, limits.turns),
            "minutes": self._left("minutes", seconds / 60, limits.minutes),
            "repeats": 0 if times % MANY_REPEATS else times,
        }
        return render("agent/advice.md", **values) if any(values.values()) else ""

    def before_leaving(self, tasks: Sequence[Mapping[str, str]]) -> str:
        """What to say when the agent stops while these commands run in the background. Each is named once."""
        new = [task for task in tasks if task["id"] not in self._tasks_named]
        self._tasks_named.update(task["id"] for task in new)
        return render("agent/unfinished_tasks.md", tasks=new) if new else ""

    def _left(self, unit: str, used: float, limit: float | None) -> int:
        """What is left of a limit, when a reminder of it falls due."""
        due = sum(used >= limit * share for share in REMINDERS_AT) if limit else 0
        if not limit or due <= self._reminders[unit]:
            return 0
        self._reminders[unit] = due
        return max(0, math.ceil(limit - used))

    def relay_hint(self, call: ToolCall) -> str:
        """What to tell the agent of a call's output. It is said once for each service."""
        if call.commands and all(command.only_reads or command.reads_github for command in call.commands):
            return ""  # it shows somebody's text, or is gh, which uses the relay
        text = f"{call.tool} {call.argument('command')}\n{call.output}"
        for service, (words, name) in self._signs.items():
            if _has(words, call.output) or (_has(f"{_UNAUTHORISED}|{_DISTRUSTED}", call.output) and _has(name, text)):
                del self._signs[service]
                return render("agent/relay_hint.md", service=service)
        return ""


def _has(pattern: str, text: str) -> bool:
    return bool(re.search(pattern, text, re.IGNORECASE | re.MULTILINE))
