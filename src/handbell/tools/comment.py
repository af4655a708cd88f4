"""The `github_comment` server: the agent updates the run's comment."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Any

from handbell.domain.errors import Problem
from handbell.domain.ledger import Ledger, Progress
from handbell.domain.thread import Comment
from handbell.domain.tool import Tool, ToolError
from handbell.text.templating import render
from handbell.tools.custom.function import as_tool


def comment_tools(show: Callable[[str], Awaitable[Comment | None]], ledger: Ledger) -> list[Tool]:
    async def update_claude_comment(body: str) -> dict[str, Any]:
        ledger.add(Progress(body))
        try:
            comment = await show(body) or Comment(0, "comment", "")
        except Problem as problem:
            raise ToolError(f"{problem.cause} Go on: the text is kept, and posted when you finish.") from problem
        return {"id": comment.id, "html_url": comment.url, "updated_at": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"}

    return [as_tool(update_claude_comment, render("tools/update_claude_comment.txt"))]
