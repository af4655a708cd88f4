"""The `github_inline_comment` server: findings, a verdict, and the threads of earlier reviews."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from pydantic import NonNegativeInt

from handbell.domain.inputs import Inputs
from handbell.domain.ledger import EarlierFinding, Finding, Ledger, Resolution, Verdict, VerdictName
from handbell.domain.thread import ReviewThread, Side, Thread
from handbell.domain.tool import Tool, ToolError
from handbell.forge.errors import Invalid
from handbell.forge.protocol import Forge
from handbell.forge.reviews import open_findings, own_findings, own_posts, with_fix_link
from handbell.text.inert import Teams
from handbell.text.marker import Marker, outgoing
from handbell.text.split import BODY_LIMIT, close_fence, split
from handbell.tools.custom.function import as_tool
from handbell.tools.findings import FindingChecker

FINDING_LIMIT = 1000


class Review:
    def __init__(
        self,
        forge: Forge,
        thread: Thread,
        checker: FindingChecker,
        inputs: Inputs,
        ledger: Ledger,
        redact: Callable[[str], str],
        *,
        tag_mode: bool,
    ) -> None:
        self._forge, self._thread, self._checker, self._commit = forge.for_tools(), thread, checker, checker.commit
        self._ledger, self._redact, self._teams = ledger, redact, Teams.of(forge.job, inputs)
        self._posts_at_once = not inputs.classify_inline_comments
        # The link leads to a service that needs the Claude app.
        self._adds_links = tag_mode and inputs.include_fix_links and "apps" not in forge.job.platform.lacks
        self._verdicts = tuple(dict.fromkeys(("comment", *inputs.review_verdicts)))
        self._allowed_verdicts = f"Allowed verdicts: {', '.join(self._verdicts)}."
        self._own_threads = {opened.posts[0].id: opened for opened in own_findings(thread)}
        self._accepting = asyncio.Lock()  # subagents may make the same finding at the same moment
        self._answered: set[int] = set()

    async def count_earlier_findings(self) -> None:
        for opened in open_findings(self._thread, self._forge.job.identity):
            self._ledger.add(EarlierFinding(opened.id, await self._checker.still_applies(opened)))

    def tools(self) -> list[Tool]:
        tools = [as_tool(self.create_inline_comment), as_tool(self.reply_to_thread), as_tool(self.resolve_thread)]
        conclude = as_tool(self.conclude_review)
        return [*tools, replace(conclude, description=f"{conclude.description}\n\n{self._allowed_verdicts}")]

    async def create_inline_comment(
        self,
        path: str,
        body: str,
        line: NonNegativeInt | None = None,
        startLine: NonNegativeInt | None = None,
        side: Side = "RIGHT",
        commit_id: str = "",
        confirmed: bool = True,
        distinct: bool = False,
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
            distinct: True if an earlier finding on that line is about another problem.
        """
        if not line:
            raise ToolError("`line` is needed: the line's number, or the last line of a range. The first line is 1.")
        start = startLine if startLine not in (0, line) else None
        draft = Finding(path=path, body=self._outgoing(body), line=line, start_line=start, side=side)
        finding = await self._checker.locate(draft)
        repeat = await self._checker.repeat(finding, distinct=distinct)
        if self._adds_links:
            finding = replace(finding, body=with_fix_link(finding, self._forge.job.repository, self._thread.number))
        obstacle = self._checker.obstacle(finding)
        if not confirmed:
            return _unposted(f"Not posted, because `confirmed` is false. {obstacle}")
        if repeat:
            return _unposted(f"Not posted. {repeat}", buffered=False)
        async with self._accepting:
            result = await self._accept(finding, obstacle)
        if not self._commit.startswith(commit_id):
            result["message"] += f" `commit_id` was ignored: line numbers are those of {self._commit}."
        return result

    async def reply_to_thread(self, thread_id: int, body: str) -> dict[str, Any]:
        """Replies, at once, in a thread that one of your earlier reviews opened. Once, until a person answers.

        Args:
            thread_id: The id of the thread's first comment.
            body: The reply, in Markdown.
        """
        text, ending = self._outgoing(body), f"\n\n{Marker('part')}"
        if not _may_reply(self._own_thread(thread_id)) or thread_id in self._answered:
            raise ToolError("Not posted. You have had your say there, so leave the thread until a person writes in it.")
        for part in split(text, BODY_LIMIT - len(ending)):
            reply = await self._forge.post_comment(self._thread.number, part + ending, reply_to=thread_id)
            self._answered.add(thread_id)
        return {"success": True, "comment_id": reply.id, "html_url": reply.url}

    def resolve_thread(self, thread_id: int) -> dict[str, Any]:
        """Resolves a thread of your earlier reviews, whose finding is fixed or withdrawn. Call it along with the fix.

        Args:
            thread_id: The id of the thread's first comment.
        """
        if not (opened := self._own_thread(thread_id)).is_resolved:
            self._ledger.add(Resolution(opened))
        return _unposted("It will be resolved when you finish, unless your fix does not reach the pull request.")

    def conclude_review(self, verdict: VerdictName, summary: str) -> dict[str, Any]:
        """Sets the verdict and the opening text of the review that is posted when you finish. The last call counts.

        Args:
            verdict: What the review concludes.
            summary: The overall judgement, in Markdown. The findings need no repeating.
        """
        if verdict not in self._verdicts:
            raise ToolError(f"The workflow's `review_verdicts` does not allow {verdict}. {self._allowed_verdicts}")
        self._ledger.add(Verdict(verdict, self._teams.inert(outgoing(summary, self._redact)).strip()))
        return _unposted("The review will be posted when you finish.")

    async def _accept(self, finding: Finding, obstacle: str) -> dict[str, Any]:
        made = [(each.fingerprint, each.line) for each in self._ledger.all(Finding)]
        if (finding.fingerprint, finding.line) in made:
            return _unposted("You have already made this finding. It is posted once.", buffered=False)
        if len(made) >= FINDING_LIMIT:
            raise ToolError(f"A review holds {FINDING_LIMIT:,} findings at most. Sum up the rest in your answer.")
        if obstacle or not self._posts_at_once:
            return self._hold(finding, obstacle)
        try:
            comment = await self._forge.post_finding(self._thread, self._commit, finding)
        except Invalid as error:
            name = self._forge.job.platform.name
            return self._hold(finding, f"{name} would not put it on that line of the diff ({error.detail}).")
        self._ledger.add(replace(finding, is_posted=True))
        where = {"path": finding.path, "line": finding.line}
        return {"success": True, "comment_id": comment.id, "html_url": comment.url, **where, "message": "Posted."}

    def _hold(self, finding: Finding, obstacle: str) -> dict[str, Any]:
        self._ledger.add(replace(finding, in_diff=not obstacle))
        if obstacle:
            return _unposted(f"{obstacle} The finding goes into the review's text, with a link.")
        return _unposted("Held for the review that is posted when you finish.")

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
        return close_fence(text)


def _may_reply(opened: ReviewThread) -> bool:
    """Whether a person has written since handbell's last reply. A thumbs-down asks for no reply."""
    for post in reversed(opened.posts[1:]):
        if own_posts([post]):
            return False
        if not post.author.is_bot:
            return True
    return not opened.is_dismissed


def _unposted(message: str, *, buffered: bool = True) -> dict[str, Any]:
    return {"success": True, "buffered": buffered, "message": message.strip()}
