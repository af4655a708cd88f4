"""What a run did, counted from its transcript, and for each denied call the narrowest rule that would allow it."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path, PurePosixPath
from typing import Any

from handbell.claude.calls import EDITING_TOOLS, Activity, ShellCommand, ToolCall
from handbell.claude.messages import (
    ChatMessage,
    ContentBlock,
    KnownMessage,
    ResultMessage,
    SystemMessage,
    Tokens,
    assistant_messages,
    known_messages,
    tool_results,
)
from handbell.claude.settings import CAPS_VARIABLE
from handbell.domain.job import Feature
from handbell.domain.rules import KNOWN_TOOLS, Rule, read_rule
from handbell.policy.tool_request import NEEDS_GRAPHQL

NOT_OFFERED = "No such tool available"

_MOST_RULES = 6
_MOST_RULES_IN_ALL = 20
_LONGEST_RULE = 400
_DISALLOWED = re.compile(r"has been denied\.$|denied by your permission settings")
_UNCHECKABLE = re.compile(r"can't be checked before it runs|a general rule for \S+ doesn't cover it")
_BLOCKED_PATH = re.compile(r"\w+ in '(/[^']*)' was blocked")
_UNAPPROVED_PARTS = re.compile(r"requires? approval: (.*)", re.DOTALL)
_SUDO_REFUSED = re.compile(r'^sudo(-rs)?: The "no new privileges" flag is set', re.MULTILINE)
_HOST = re.compile(r"https?://(?:[^/?#]*@)?([\w.-]+)")
_SKILL = re.compile(r"[\w:.-]+")
_ENDINGS = {"error_max_turns": "turn limit", "error_max_budget_usd": "budget limit"}


class Reason(StrEnum):
    NO_RULE = "no rule allows it"
    NOT_OFFERED = "the tool was not offered"
    DISALLOWED = "a deny rule forbids it; remove that as well"
    OUTSIDE = "the path is outside the workspace"
    UNCHECKABLE = "Claude Code cannot check such a command against narrower rules"
    PROTECTED = "Claude Code protects this file, whatever the rules"
    ASKS = "Claude Code would ask a person first, whatever is allowed"
    SUDO = "sudo is shut off unless a rule names it"
    CAPPED = "its limit in CLAUDE_CODE_SCRIPT_CAPS was reached"
    HOOK = "a hook refused it, whatever the rules"
    UNSUPPORTED = "of gh's commands, only `gh api` works with this forge"


@dataclass(frozen=True)
class Denial:
    tool: str
    rule: str  # several are joined by commas, as --allowedTools takes them; empty if none would help
    reason: Reason
    publishes: bool = False  # the call would have posted text
    commands: tuple[str, ...] = field(default=(), compare=False)  # the programs that were not run, with no argument


@dataclass(frozen=True)
class DeniedCommands:
    allowable: list[str]
    rules: list[str]  # that would allow those
    forbidden: dict[Reason, list[str]]  # no allow rule would help


def sudo_was_refused(tool: str, output: str) -> bool:
    return tool == "Bash" and bool(_SUDO_REFUSED.search(output))


def explain(call: ToolCall, workspace: str, forge_lacks: Collection[Feature]) -> Denial:
    rule, reason = _remedy(call, workspace)
    if _DISALLOWED.search(call.output):
        reason = Reason.DISALLOWED
    commands = tuple(command.action for command in _unapproved(call))
    if reason is Reason.SUDO:  # the rest of the line did run
        commands = ("sudo",)
    if "graphql" in forge_lacks and any(map(NEEDS_GRAPHQL.match, commands)):
        rule, reason = "", Reason.UNSUPPORTED
    return Denial(call.tool, rule if len(rule) <= _LONGEST_RULE else call.tool, reason, call.publishes, commands)


def denied_commands(denials: Iterable[Denial], *, has_shell: bool) -> DeniedCommands:
    """`has_shell` says that all of Bash was allowed, so that no further rule for it can help."""
    denied = DeniedCommands([], [], {})
    for denial in (each for each in denials if each.commands):
        if has_shell and denial.reason in (Reason.NO_RULE, Reason.UNCHECKABLE):
            denial = replace(denial, rule="", reason=Reason.ASKS)
        is_allowable = denial.rule and denial.reason is not Reason.DISALLOWED
        names = denied.allowable if is_allowable else denied.forbidden.setdefault(denial.reason, [])
        names[:] = dict.fromkeys((*names, *denial.commands))
        if is_allowable:
            denied.rules[:] = list(dict.fromkeys((*denied.rules, *denial.rule.split(","))))[:_MOST_RULES_IN_ALL]
    return denied


def _remedy(call: ToolCall, workspace: str) -> tuple[str, Reason]:
    if sudo_was_refused(call.tool, call.output):
        return "Bash(sudo:*)", Reason.SUDO
    if call.output.startswith("PreToolUse:"):
        return "", Reason.CAPPED if CAPS_VARIABLE in call.output else Reason.HOOK
    if "is a sensitive file" in call.output:
        return "", Reason.PROTECTED
    if NOT_OFFERED in call.output:
        return _rule(call) if call.tool not in EDITING_TOOLS else call.tool, Reason.NOT_OFFERED
    if _UNCHECKABLE.search(call.output):
        return "Bash", Reason.UNCHECKABLE
    if rule := _outside_rule(call, workspace):
        return rule, Reason.OUTSIDE
    return _rule(call), Reason.NO_RULE


def _outside_rule(call: ToolCall, workspace: str) -> str | None:
    blocked = _BLOCKED_PATH.match(call.output)
    named = call.argument("file_path") or call.argument("notebook_path") or call.argument("path")
    path = PurePosixPath(blocked[1] if blocked else named)
    if call.tool.startswith("mcp__") or not workspace or not path.is_absolute() or path.is_relative_to(workspace):
        return None
    rule = read_rule(path)
    writes = call.tool in EDITING_TOOLS or not all(command.only_reads for command in call.commands)
    return rule.replace("Read", "Edit", 1) if rule and writes else rule


def _rule(call: ToolCall) -> str:
    if call.tool == "Bash":
        return _shell_rules(call)
    if call.tool in EDITING_TOOLS:
        return "Edit(./**)"  # covers every editing tool, and unlike their bare names only the workspace
    if call.tool == "WebFetch" and (host := _HOST.match(call.argument("url"))):
        return f"WebFetch(domain:{host[1]})"
    if call.tool == "Skill" and _SKILL.fullmatch(skill := call.argument("skill")):
        return f"Skill({skill})"
    return call.tool


def _unapproved(call: ToolCall) -> list[ShellCommand]:
    named = _UNAPPROVED_PARTS.search(call.output)
    unapproved = [command for command in call.commands if not named or command.action in named[1]] or call.commands
    return [command for command in unapproved if not _needs_no_rule(command)] or unapproved


def _shell_rules(call: ToolCall) -> str:
    unapproved = _unapproved(call)
    rules = [f"Bash({command.pattern})" for command in unapproved if not _needs_no_rule(command)]
    all_rules = [f"Bash({command.pattern})" for command in unapproved]
    if any(command.writes_to_file for command in call.commands):
        rules.append("Edit(./**)")
    return ",".join(list(dict.fromkeys(rules or all_rules))[:_MOST_RULES]) or "Bash"


def _needs_no_rule(command: ShellCommand) -> bool:
    return ShellCommand(command.words).only_reads  # without its redirection, which needs an `Edit` rule


@dataclass(frozen=True, kw_only=True)
class Analysis:
    session_id: str
    model: str
    ending: str  # by the last result; empty without one
    turns: int  # the main agent's responses
    seconds: float
    cost_usd: float | None  # None if the transcript has no result
    tokens: Tokens
    offered: tuple[str, ...]
    servers: tuple[str, ...]  # the names, each followed by "(failed)" if it did not start
    calls: tuple[ToolCall, ...]
    denials: tuple[Denial, ...]
    was_compacted: bool

    @property
    def used(self) -> Counter[str]:
        return Counter(call.tool for call in self.calls)

    @property
    def unused(self) -> list[str]:
        used = self.used
        return [tool for tool in self.offered if tool not in used]

    @property
    def edits(self) -> int:
        return sum(call.activity is Activity.EDIT for call in self.calls)

    def has_failed_edit(self, workspace: Path) -> bool:
        """Whether an edit there failed, and no later one of that file worked. A command may have edited any file."""
        failed: set[str] = set()
        for call in (call for call in self.calls if call.tries_to_edit):
            path = call.argument("file_path")
            if call.activity is Activity.EDIT:
                failed = failed - {path, ""} if path else set()
            elif (path or call.denied) and (workspace / path).is_relative_to(workspace):
                failed.add(path)
        return bool(failed)


def analyse(messages: Iterable[Mapping[str, Any]], forge_lacks: Collection[Feature] = ()) -> Analysis:
    known = list(known_messages(messages))
    system = [message for message in known if isinstance(message, SystemMessage)]
    starts = [message for message in system if message.subtype == "init"] or [SystemMessage(type="system")]
    results = [message for message in known if isinstance(message, ResultMessage)]
    responses = [(turn, chat) for turn, chat in assistant_messages(known) if chat.is_from_model]
    servers = {server.name: server.status for start in starts for server in start.mcp_servers}
    calls = tuple(_calls(known, responses))
    return Analysis(
        session_id=(results[-1].session_id if results else "") or starts[-1].session_id,
        model=_name(starts[0].model),
        ending=_ending(results[-1]) if results else "",
        turns=responses[-1][0] + 1 if responses else sum(result.num_turns for result in results if not result.is_error),
        seconds=sum(result.duration_ms for result in results) / 1000,
        cost_usd=max((end.total_cost_usd for end in results if end.total_cost_usd is not None), default=None),
        tokens=_tokens(results, [response for _, response in responses]),
        offered=tuple(dict.fromkeys(_tool(tool) for start in starts for tool in start.tools)),
        servers=tuple(_name(name) + (" (failed)" if status == "failed" else "") for name, status in servers.items()),
        calls=calls,
        denials=tuple(explain(call, starts[0].cwd, forge_lacks) for call in calls if call.denied),
        was_compacted=any(message.subtype == "compact_boundary" for message in system),
    )


def _calls(messages: Sequence[KnownMessage], responses: Sequence[tuple[int, ChatMessage]]) -> Iterator[ToolCall]:
    answers = tool_results(messages)
    results = (message for message in messages if isinstance(message, ResultMessage))
    listed = {call.tool_use_id: call for result in results for call in result.permission_denials}
    system = (message for message in messages if isinstance(message, SystemMessage))
    announced = {message.tool_use_id for message in system if message.subtype == "permission_denied"}
    for turn, chat in responses:
        for use in (block for block in chat.message.content if block.type == "tool_use"):
            tool, answer = _tool(use.name), answers.get(use.id) or ContentBlock()
            yield ToolCall(
                tool=tool,
                arguments=use.input if isinstance(use.input, dict) else {},
                turn=turn,
                by_subagent=bool(chat.parent_tool_use_id),
                output=answer.output,
                failed=answer.is_error,
                denied=bool(listed.pop(use.id, None)) or use.id in announced or _needed_a_rule(tool, answer),
            )
    for unseen in listed.values():  # for example, a call by a background subagent
        yield ToolCall(tool=_tool(unseen.tool_name), arguments=unseen.tool_input, turn=0, by_subagent=True, denied=True)


def _needed_a_rule(tool: str, answer: ContentBlock) -> bool:
    """Claude Code counts neither of these as a denial, but a rule would have helped just the same."""
    exists = tool in KNOWN_TOOLS or tool.startswith("mcp__")
    return (exists and answer.is_error and NOT_OFFERED in answer.output[:80]) or sudo_was_refused(tool, answer.output)


def _tokens(results: Sequence[ResultMessage], responses: Sequence[ChatMessage]) -> Tokens:
    if not results:
        return Tokens.total({chat.message.id: chat.message.usage for chat in responses}.values())
    return Tokens.total(results[-1].tokens_by_model.values() or [result.usage for result in results])


def _ending(result: ResultMessage) -> str:
    succeeded = result.subtype == "success" and not result.is_error
    return "success" if succeeded else _ENDINGS.get(result.subtype, "error")


def _tool(name: str) -> str:
    return Rule.parse(_name(name)).tool


def _name(text: str) -> str:
    """The model can call a tool anything, and the name ends up in tables."""
    return re.sub(r"[^\w.:/@\[\] -]", "_", text[:128])
