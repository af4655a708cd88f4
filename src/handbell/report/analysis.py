"""What a run did, counted from its transcript."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from handbell.claude.calls import Activity, ToolCall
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
from handbell.claude.names import KNOWN_TOOLS
from handbell.claude.rules import Rule
from handbell.domain.platform import Feature
from handbell.report.denials import NOT_OFFERED, Denial, explain, sudo_was_refused

_ENDINGS = {"error_max_turns": "turn limit", "error_max_budget_usd": "budget limit"}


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
