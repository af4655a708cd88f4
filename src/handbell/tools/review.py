"""The `github_inline_comment` server: findings, a verdict, and the threads of earlier reviews."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt

from handbell.domain.inputs import Inputs
from handbell.domain.ledger import EarlierFinding, Finding, Ledger, Verdict, VerdictName
from handbell.domain.thread import ReviewThread, Side, Thread
from handbell.forge.errors import ForgeError, Invalid
from handbell.forge.protocol import Forge
from handbell.forge.reviews import open_findings, own_findings
from handbell.text.inert import Teams
from handbell.text.marker import Marker
from handbell.text.outgoing import outgoing
from handbell.text.split import BODY_LIMIT, split
from handbell.tools.custom.function import as_tool
from handbell.tools.findings import FindingChecker
from handbell.tools.spec import Tool, ToolError
from handbell.workspace.git import Git

FINDING_LIMIT = 1000


class Review:
    """`diff_text` gives the pull request's diff at `commit`, and fetches that commit if need be."""

    def __init__(
        self,
        forge: Forge,
        thread: Thread,
        diff_text: Callable[[], Awaitable[str]],
        commit: str,
        inputs: Inputs,
        ledger: Ledger,
        redact: Callable[[str], str],
        *,
        git: Git,
        cwd: Path,
    ) -> None:
        self._forge, self._thread, self._commit = forge.for_tools(), thread, commit
        self._ledger, self._redact, self._teams = ledger, redact, Teams.of(forge.job, inputs)
        self._posts_at_once = not inputs.classify_inline_comments
        self._verdicts = tuple(dict.fromkeys(("comment", *inputs.review_verdicts)))
        self._checker = FindingChecker(thread, diff_text, commit, git, cwd)
        self._own_threads = {opened.posts[0].id: opened for opened in own_findings(thread)}
        self._made: set[tuple[str, int]] = set()

    async def count_earlier_findings(self) -> None:
        for opened in open_findings(self._thread, self._forge.job.identity):
            self._ledger.add(EarlierFinding(opened.id, await self._checker.still_applies(opened)))

    def tools(self) -> list[Tool]:
        conclude = as_tool(self.conclude_review)
        return [
            as_tool(self.create_inline_comment),
            as_tool(self.reply_to_thread),
            as_tool(self.resolve_thread),
            replace(conclude, description=f"{conclude.description}\n\n{self._allowed_verdicts()}"),
        ]

    async def create_inline_comment(
        self,
        path: str,
        body: str,
        line: NonNegativeInt | None = None,
        startLine: NonNegativeInt | None = None,
        side: Side = "RIGHT",
        commit_id: str = "",
        confirmed: bool = True,
    ) -> dict[str, Any]:
        """Makes a finding about a line, or a range of lines, of the pull request. People will read it.

        Args:
            path: The file, from the repository's root.
            body: The finding, in Markdown. A ```suggestion block replaces all of the lines.
            line: The line's number in the pull request's head commit, or the last line of a range. Always needed.
            startLine: The first line of a range, in the same hunk of the diff.
            side: RIGHT for the new text, LEFT for deleted lines, by their old numbers.
            commit_id: Not needed: every finding is about the commit under review.
            confirmed: False only tries the tool, and nothing is posted.
        """
        if not line:
            raise ToolError("`line` is needed: the line's number, or the last line of a range. The first line is 1.")
        start = startLine if startLine not in (0, line) else None
        draft = Finding(path=path, body=self._outgoing(body), line=line, start_line=start, side=side)
        checked = await self._checker.check(draft)
        if not confirmed:
            return _unposted(f"Not posted, because `confirmed` is false. {checked.obstacle}", buffered=True)
        if checked.repeat:
            return _unposted(f"Not posted. {checked.repeat}", buffered=False)
        result = await self._accept(checked.finding, checked.obstacle)
        if not self._commit.startswith(commit_id):
            result["message"] += f" `commit_id` was ignored: line numbers are those of {self._commit}."
        return result

    async def reply_to_thread(self, thread_id: int, body: str) -> dict[str, Any]:
        """Replies, at once, in a thread that one of your earlier reviews opened.

        Args:
            thread_id: The id of the thread's first comment.
            body: The reply, in Markdown.
        """
        self._own_thread(thread_id)
        ending = f"\n\n{Marker('part')}"
        with _as_tool_error():
            for part in split(self._outgoing(body), BODY_LIMIT - len(ending)):
                reply = await self._forge.post_comment(self._thread.number, part + ending, reply_to=thread_id)
        return {"success": True, "comment_id": reply.id, "html_url": reply.url}

    async def resolve_thread(self, thread_id: int) -> dict[str, Any]:
        """Resolves a thread that one of your earlier reviews opened, once its finding is fixed or withdrawn.

        Args:
            thread_id: The id of the thread's first comment.
        """
        opened = self._own_thread(thread_id)
        if not opened.is_resolved:
            with _as_tool_error():
                await self._forge.resolve_thread(opened)
            self._ledger.add(EarlierFinding(opened.id, stands=False))
        return {"success": True, "message": "The thread is resolved."}

    def conclude_review(self, verdict: VerdictName, summary: str) -> dict[str, Any]:
        """Sets the verdict and the opening text of the review that is posted when you finish. The last call counts.

        Args:
            verdict: What the review concludes.
            summary: The overall judgement, in Markdown. The findings need no repeating.
        """
        if verdict not in self._verdicts:
            raise ToolError(f"The workflow's `review_verdicts` does not allow {verdict}. {self._allowed_verdicts()}")
        self._ledger.add(Verdict(verdict, self._teams.inert(outgoing(summary, self._redact)).strip()))
        return _unposted("The review will be posted when you finish.", buffered=True)

    async def _accept(self, finding: Finding, obstacle: str) -> dict[str, Any]:
        key = (finding.fingerprint, finding.line)
        if key in self._made:
            return _unposted("You have already made this finding. It is posted once.", buffered=False)
        if len(self._made) >= FINDING_LIMIT:
            raise ToolError(f"A review holds {FINDING_LIMIT:,} findings at most. Sum up the rest in your answer.")
        self._made.add(key)
        if obstacle or not self._posts_at_once:
            return self._hold(finding, obstacle)
        try:
            return await self._post(finding)
        except ToolError:
            self._made.remove(key)
            raise

    def _hold(self, finding: Finding, obstacle: str) -> dict[str, Any]:
        self._ledger.add(replace(finding, in_diff=not obstacle))
        if obstacle:
            return _unposted(f"{obstacle} The finding goes into the review's text, with a link.", buffered=True)
        return _unposted("Held for the review that is posted when you finish.", buffered=True)

    async def _post(self, finding: Finding) -> dict[str, Any]:
        name = self._forge.job.platform.name
        with _as_tool_error():
            try:
                comment = await self._forge.post_finding(self._thread, self._commit, finding)
            except Invalid as error:
                return self._hold(finding, f"{name} would not put it on that line of the diff ({error.detail}).")
        self._ledger.add(replace(finding, is_posted=True))
        where = {"path": finding.path, "line": finding.line}
        return {"success": True, "comment_id": comment.id, "html_url": comment.url, **where, "message": "Posted."}

    def _own_thread(self, thread_id: int) -> ReviewThread:
        if thread_id not in self._own_threads:
            raise ToolError(
                f"{thread_id} is not the first comment of a thread that one of your earlier reviews opened. "
                "Other threads are not yours to answer or resolve."
            )
        return self._own_threads[thread_id]

    def _outgoing(self, body: str) -> str:
        if not (text := self._teams.inert(outgoing(body, self._redact)).rstrip()):
            raise ToolError("`body` is empty. Say what the reader should know.")
        return text

    def _allowed_verdicts(self) -> str:
        return f"Allowed verdicts: {', '.join(self._verdicts)}."


@contextmanager
def _as_tool_error() -> Iterator[None]:
    try:
        yield
    except ForgeError as error:
        raise ToolError(str(error)) from error


def _unposted(message: str, *, buffered: bool) -> dict[str, Any]:
    return {"success": True, "buffered": buffered, "message": message.strip()}
