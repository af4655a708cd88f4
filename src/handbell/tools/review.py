"""The `github_inline_comment` server: findings and their checks, a verdict, and the threads of earlier reviews."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

from pydantic import NonNegativeInt

from handbell.domain.errors import Problem
from handbell.domain.ledger import EarlierFinding, Finding, Resolution, Verdict, VerdictName
from handbell.domain.thread import ReviewThread, Side, Thread
from handbell.domain.tool import Tool, ToolError
from handbell.events.request import Request
from handbell.forge.diff import Diff
from handbell.forge.errors import Invalid
from handbell.forge.protocol import Forge
from handbell.forge.reviews import (
    findings_in_text,
    fingerprint,
    open_findings,
    own_findings,
    own_posts,
    with_fix_link,
    without_fix_links,
)
from handbell.git.command import Git, GitError
from handbell.runner.services import Services
from handbell.text.inert import Teams
from handbell.text.marker import Marker, outgoing, strip_markers
from handbell.text.sanitise import sanitise
from handbell.text.split import BODY_LIMIT, close_fence, split
from handbell.text.templating import render
from handbell.tools.custom.function import as_tool
from handbell.tools.paths import repository_path

FINDING_LIMIT = 1000
SPANS_SHOWN = 20
MARKER_ROOM = 200
NEARBY = 5  # lines, within which the same words are the same finding
QUOTE_LIMIT = 1500


class FindingChecker:
    """Whether a finding can be anchored, and whether it has been made before.

    `diff_text` gives the pull request's diff at `commit`, and may fetch. It is not called without a finding.
    """

    def __init__(
        self, thread: Thread, diff_text: Callable[[], Awaitable[str]], commit: str, git: Git, cwd: Path
    ) -> None:
        self._diff_text, self.commit, self._git, self._cwd = diff_text, commit, git, cwd
        self._threads, self._in_text = own_findings(thread), list(findings_in_text(thread))
        self._diff, self._is_loaded, self._lock = Diff(""), False, asyncio.Lock()
        self._files: dict[str, list[str]] = {}

    async def locate(self, draft: Finding) -> Finding:
        """The finding with its path as the forge spells it, and with its fingerprints."""
        await self._load()
        path = self._diff.current_name(await self._from_root(draft.path))
        code = (await self._code(path, draft.side)).get(draft.line, "")
        words, line = fingerprint(path, code, draft.body), fingerprint(path, code)
        return replace(draft, path=path, fingerprint=words, line_fingerprint=line)

    def obstacle(self, finding: Finding) -> str:
        """Why it cannot be a comment on its line, if it cannot."""
        first, spans = finding.start_line or finding.line, self._diff.spans(finding.path, finding.side)
        if first > finding.line:
            return "`startLine` is after `line`, which makes no range of the diff."
        if not spans:
            return f"{finding.place} is outside the diff, which shows no line of that file on side {finding.side}."
        if not any(first in span and finding.line in span for span in spans):
            nearest = sorted(spans, key=lambda span: abs(span.start - finding.line))[:SPANS_SHOWN]
            listed = ", ".join(f"{span[0]}-{span[-1]}" for span in spans if span in nearest)
            return f"{finding.place} is outside the diff. A comment must lie within one hunk, such as lines {listed}."
        if len(finding.body.encode()) > BODY_LIMIT - MARKER_ROOM:
            return f"It is too long for a comment on a line, which holds {BODY_LIMIT:,} bytes."
        return ""

    async def repeat(self, finding: Finding, *, distinct: bool) -> str:
        """Why an earlier finding keeps it from being posted. Only the agent can tell if other words mean the same."""
        path, first, last = finding.path, finding.ends[0], finding.ends[-1]
        code = await self._code(path, finding.side)
        nearby = {number: text for number, text in code.items() if first - NEARBY <= number <= last + NEARBY}
        same_words = {number: fingerprint(path, text, finding.body) for number, text in nearby.items()}
        same_words[finding.line] = finding.fingerprint  # even if there is no such line
        quotes = []
        for opened in self._threads:
            if (self._diff.current_name(opened.path), opened.side) == (path, finding.side):
                [(post, marker)], lines = own_posts(opened.posts[:1]), await self._lines_of(opened)
                name = f"thread {post.id}, which is {opened.state}"
                above = opened.line - opened.start_line if opened.line and opened.start_line else 0
                text = strip_markers(post.body)
                earlier = {marker.fingerprint, *(fingerprint(path, code[line], text) for line in lines)}
                if any(same_words.get(line) in earlier for line in lines):
                    return f"An earlier review already made this finding, in {name}. Do not reword it."
                if any(line - above <= last and first <= line for line in lines):
                    quotes.append(_quote(name, post.body))
        for post, words, line in self._in_text:
            if words in same_words.values():
                return "An earlier review already made this finding. Do not reword it."
            if line == finding.line_fingerprint:
                quotes.append(_quote("a review's text", post.body[max(post.body.find(f"`{path}:"), 0) :]))
        advice = "Only if yours is about another problem, call again with `distinct: true`."
        said = "\n\n".join(dict.fromkeys(quotes))
        return f"An earlier review has a finding on that line. {advice}\n\n{said}" if said and not distinct else ""

    async def still_applies(self, opened: ReviewThread) -> bool:
        """Whether its line is still in the file, which not every forge tells. In doubt it is."""
        with suppress(Problem):
            await self._load()
            return opened.side == "LEFT" or bool(await self._lines_of(opened))
        return True

    async def _load(self) -> None:
        async with self._lock:
            if not self._is_loaded:
                self._diff, self._is_loaded = Diff(await self._diff_text()), True

    async def _from_root(self, given: str) -> str:
        """A path is from the repository's root, as on GitHub, unless only the working directory has such a file."""
        root = self._git.root
        if self._cwd != root:
            nearby = repository_path(given, root, self._cwd)
            if ".." in Path(given).parts or (await self._exists(nearby) and not await self._exists(given)):
                return nearby
        return repository_path(given, root, root)

    async def _exists(self, path: str) -> bool:
        return path in self._diff or bool(await self._code(path, "RIGHT"))

    async def _code(self, path: str, side: Side, commit: str = "") -> dict[int, str]:
        """The lines by their numbers. Of the old text, only those that the diff shows are known."""
        if side == "LEFT":
            return self._diff.old_lines(path)
        if (name := f"{commit or self.commit}:{path}") not in self._files:
            try:
                content = await self._git.raw("cat-file", "blob", name)
                self._files[name] = content.decode("utf-8-sig", "replace").split("\n")
            except GitError:
                self._files[name] = []
        return dict(enumerate(self._files[name], 1))

    async def _lines_of(self, opened: ReviewThread) -> list[int]:
        """Where the thread's line is now: where the forge says, or else on a line that reads as it did."""
        words = opened.hunk.rstrip("\n").rpartition("\n")[2][1:].split()  # a hunk ends at the line
        code = await self._code(self._diff.current_name(opened.path), opened.side)
        lines = [number for number, text in code.items() if text.split() == words]
        if opened.line in lines:
            return [opened.line]
        if not (lines and opened.side == "RIGHT" and opened.posts[0].commit):
            return lines
        # Lines like `return None` are common. One that was elsewhere in the file at the time is not the thread's.
        then = await self._code(opened.path, "RIGHT", opened.posts[0].commit)
        blocks = SequenceMatcher(None, list(then.values()), list(code.values())).get_matching_blocks()
        came_from = {new + step: old + step for old, new, size in blocks for step in range(1, size + 1)}
        return [number for number in lines if came_from.get(number) in (None, opened.original_line)]


def _quote(where: str, body: str) -> str:
    return f"In {where}:\n{sanitise(without_fix_links(body)).strip()[:QUOTE_LIMIT]}"


class Review:
    def __init__(self, services: Services, request: Request, forge: Forge, thread: Thread, checker: FindingChecker):
        inputs, ledger, redact = request.inputs, services.ledger, services.secrets.redact
        self._forge, self._thread, self._checker, self._commit = forge.for_tools(), thread, checker, checker.commit
        self._ledger, self._redact, self._teams = ledger, redact, Teams.of(forge.job, inputs)
        self._posts_at_once = not inputs.classify_inline_comments
        has_app = "apps" not in forge.job.platform.lacks  # the link leads to a service that needs the Claude app
        self._adds_links = request.mode.gives_tools and inputs.include_fix_links and has_app
        self._verdicts = tuple(dict.fromkeys(("comment", *inputs.review_verdicts)))
        self._own_threads = {opened.posts[0].id: opened for opened in own_findings(thread)}
        self._accepting = asyncio.Lock()  # subagents may make the same finding at the same moment
        self._answered: set[int] = set()

    async def count_earlier_findings(self) -> None:
        for opened in open_findings(self._thread, self._forge.job.identity):
            self._ledger.add(EarlierFinding(opened.id, await self._checker.still_applies(opened)))

    def tools(self) -> list[Tool]:
        methods = (self.create_inline_comment, self.reply_to_thread, self.resolve_thread, self.conclude_review)
        return [as_tool(each, render(f"tools/{each.__name__}.txt", verdicts=self._verdicts)) for each in methods]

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
        text, ending = self._outgoing(body), f"\n\n{Marker('part')}"
        if not _may_reply(self._own_thread(thread_id)) or thread_id in self._answered:
            raise ToolError("Not posted. You have had your say there, so leave the thread until a person writes in it.")
        for part in split(text, BODY_LIMIT - len(ending)):
            reply = await self._forge.post_comment(self._thread.number, part + ending, reply_to=thread_id)
            self._answered.add(thread_id)
        return {"success": True, "comment_id": reply.id, "html_url": reply.url}

    def resolve_thread(self, thread_id: int) -> dict[str, Any]:
        if not (opened := self._own_thread(thread_id)).is_resolved:
            self._ledger.add(Resolution(opened))
        return _unposted("It will be resolved when you finish, unless your fix does not reach the pull request.")

    def conclude_review(self, verdict: VerdictName, summary: str) -> dict[str, Any]:
        if verdict not in self._verdicts:
            allowed = ", ".join(self._verdicts)
            raise ToolError(f"The workflow's `review_verdicts` does not allow {verdict}. Allowed verdicts: {allowed}.")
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
