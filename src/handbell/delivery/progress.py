"""Shows in the comment what the agent is doing, from its tool calls. It names files and programs, and nothing else."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

from handbell.agent.transcript import Transcript
from handbell.claude.calls import READING_TOOLS, ToolCall
from handbell.delivery.reply import PROGRESS_SECONDS, Reply
from handbell.domain.ledger import Edited, Ledger
from handbell.text.templating import render
from handbell.work.new_files import edited_paths


@contextmanager
def showing_progress(reply: Reply | None, transcript: Transcript, ledger: Ledger, root: Path) -> Iterator[None]:
    async def follow() -> None:
        while reply:
            await asyncio.sleep(PROGRESS_SECONDS)
            await reply.show_activity(_describe(transcript, ledger, root))

    task = asyncio.create_task(follow())
    try:
        yield
    finally:
        task.cancel()


def _describe(transcript: Transcript, ledger: Ledger, root: Path) -> str:
    responses = (each["message"].get("content", ()) for each in transcript.messages if each.get("type") == "assistant")
    uses = (block for content in responses for block in content if block.get("type") == "tool_use")
    calls = [ToolCall(tool=use["name"], arguments=use.get("input") or {}, turn=0) for use in uses]
    tools = Counter(call.tool for call in calls)
    actions = (command.action for call in calls[-1:] for command in call.commands)
    return render(
        "delivery/activity.md",
        reads=sum(tools[tool] for tool in READING_TOOLS),
        commands=tools["Bash"],
        programs=list(dict.fromkeys(PurePath(action.split()[0]).name for action in actions if action)),
        edited=edited_paths(root, ledger.all(Edited)),
    )
