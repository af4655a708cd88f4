"""The transcript as Markdown, for `display_report`. Nothing in it can break out of its own block."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from handbell.report.figures import rounded
from handbell.report.transcript import Block, Message, Result, Said, known_messages
from handbell.templating import fenced, render

MAX_TOOL_CHARACTERS = 3_000  # of a call's arguments, and of its result
MAX_TEXT_CHARACTERS = 20_000
MAX_TRANSCRIPT_BYTES = 500_000  # GitHub drops a step's whole summary at 1 MiB


def render_transcript(messages: Iterable[Mapping[str, Any]]) -> str:
    """The messages must be redacted already: a secret that is cut in two here would no longer be recognised."""
    known = list(known_messages(messages))
    answer = next((result.result for result in reversed(known) if isinstance(result, Result)), "")
    entries, room = [], MAX_TRANSCRIPT_BYTES
    for entry in _entries(known, answer):
        room -= len(entry.encode(errors="replace")) + len("\n\n")
        if room < 0:
            break
        entries.append(entry)
    return render("report/transcript.md", entries=entries, is_cut=room < 0, answer=answer and _quoted(answer))


def _entries(messages: Sequence[Message], answer: str) -> Iterator[str]:
    conversation = [message for message in messages if isinstance(message, Said)]
    results = {block.tool_use_id: block for said in conversation for block in said.message.content}
    turn, last_id = 0, None
    for said in (said for said in conversation if said.type == "assistant"):
        if not said.parent_tool_use_id and said.message.id != last_id:
            turn, last_id = turn + 1, said.message.id or None
            yield f"**Turn {turn}** · {rounded(said.message.usage.input)} tokens in"
        for block in said.message.content:
            if block.type == "tool_use":
                yield _call(block, results.get(block.id), by_subagent=bool(said.parent_tool_use_id))
            elif block.text.strip():
                yield "The answer, below." if block.text == answer else _quoted(block.text)


def _call(use: Block, result: Block | None, *, by_subagent: bool) -> str:
    return render(
        "report/call.md",
        tool=use.name[:128],
        by_subagent=by_subagent,
        failed=result and result.is_error,
        arguments=_cut(json.dumps(use.input, indent=2, ensure_ascii=False), MAX_TOOL_CHARACTERS),
        output=result and _cut(result.output, MAX_TOOL_CHARACTERS),
    )


def _quoted(text: str) -> str:
    """A quote ends any Markdown within it. It does not end HTML, so text that may hold some is shown as code."""
    text = _cut(text, MAX_TEXT_CHARACTERS)
    return fenced(text) if "<" in text or "![" in text else "\n".join(f"> {line}" for line in text.splitlines())


def _cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\n… {len(text) - limit:,} more characters"
