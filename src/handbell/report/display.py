"""The transcript as Markdown, for `display_report`. Nothing in it can break out of its own block."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from handbell.claude.messages import KnownMessage, ResultMessage, assistant_messages, known_messages, tool_results
from handbell.report.figures import rounded
from handbell.text.templating import fenced, render

MAX_TOOL_CHARACTERS = 3_000  # of a call's arguments, and of its result
MAX_TEXT_CHARACTERS = 20_000
MAX_TRANSCRIPT_BYTES = 500_000  # GitHub drops a step's whole summary at 1 MiB


def render_transcript(messages: Iterable[Mapping[str, Any]]) -> str:
    """The messages must be redacted already: a secret that is cut in two here would no longer be recognised."""
    known = list(known_messages(messages))
    answer = next((result.result for result in reversed(known) if isinstance(result, ResultMessage)), "")
    entries, room = [], MAX_TRANSCRIPT_BYTES
    for entry in _entries(known, answer):
        room -= len(entry.encode(errors="replace")) + len("\n\n")
        if room < 0:
            break
        entries.append(entry)
    return render("report/transcript.md", entries=entries, is_cut=room < 0, answer=answer and _quoted(answer))


def _entries(messages: Sequence[KnownMessage], answer: str) -> Iterator[str]:
    results, last_turn = tool_results(messages), -1
    for turn, chat in assistant_messages(messages):
        if turn > last_turn and chat.is_from_model:
            last_turn = turn
            yield f"**Turn {turn + 1}** · {rounded(chat.message.usage.input)} tokens in"
        for block in chat.message.content:
            if block.type == "tool_use":
                arguments = json.dumps(block.input, indent=2, ensure_ascii=False)
                call = {"tool": block.name[:128], "arguments": arguments, "result": results.get(block.id)}
                yield render("report/call.md", **call, by_subagent=chat.parent_tool_use_id, cut=_cut)
            elif block.text.strip():
                yield "The answer, below." if block.text == answer else _quoted(block.text)


def _quoted(text: str) -> str:
    """A quote ends any Markdown within it. It does not end HTML, so text that may hold some is shown as code."""
    text = _cut(text, MAX_TEXT_CHARACTERS)
    return fenced(text) if "<" in text or "![" in text else "\n".join(f"> {line}" for line in text.splitlines())


def _cut(text: str, limit: int = MAX_TOOL_CHARACTERS) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\n… {len(text) - limit:,} more characters"
