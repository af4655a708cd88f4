"""Checks a finding when it is made: can it be anchored, and has it been made before?"""

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from pathlib import Path

from handbell.domain.errors import Problem
from handbell.domain.ledger import Finding
from handbell.domain.thread import ReviewThread, Side, Thread
from handbell.forge.diff import Diff
from handbell.forge.reviews import earlier_findings, fingerprint, own_findings
from handbell.text.split import BODY_LIMIT
from handbell.tools.paths import repository_path
from handbell.workspace.git import Git, GitError

SPANS_SHOWN = 20
MARKER_ROOM = 200
SHARED_WORDS = 0.5  # of the shorter of two findings, from which they seem to make the same point

_NOT_PROSE = re.compile(r"```.*?```|<!--.*?-->|\[[^][]*\]\(http[^)]*\)", re.DOTALL)


@dataclass(frozen=True)
class CheckedFinding:
    finding: Finding
    obstacle: str  # why it cannot be a comment on its line
    repeat: str  # why it need not be posted


class FindingChecker:
    """Asks git for nothing until there is a finding."""

    def __init__(
        self, thread: Thread, diff_text: Callable[[], Awaitable[str]], commit: str, git: Git, cwd: Path
    ) -> None:
        self._diff_text, self._commit, self._git, self._cwd = diff_text, commit, git, cwd
        self._earlier = earlier_findings(thread)
        self._threads = own_findings(thread)
        self._challenged: set[str] = set()
        self._diff = Diff("")
        self._files: dict[str, list[str]] = {}
        self._loaded = False
        self._lock = asyncio.Lock()

    async def check(self, draft: Finding) -> CheckedFinding:
        async with self._lock:
            await self._load()
            path = await self._locate(draft.path)
            code = await self._code(path, draft.side, draft.line)
            finding = replace(draft, path=path, fingerprint=fingerprint(path, code, draft.body))
            repeat = await self._repeat(finding, code) or await self._rewording(finding, code)
            return CheckedFinding(finding, self._obstacle(finding), repeat)

    async def still_applies(self, opened: ReviewThread) -> bool:
        """Whether its line is still in the file, which not every forge tells. In doubt it is."""
        try:
            await self._load()
        except Problem:
            return True
        lines = await self._lines(self._diff.current_name(opened.path))
        return opened.side == "LEFT" or any(line.split() == _its_code(opened) for line in lines)

    async def _load(self) -> None:
        if not self._loaded:
            self._diff, self._loaded = Diff(await self._diff_text()), True

    async def _locate(self, given: str) -> str:
        """A path is from the repository's root, as on GitHub, unless only the working directory has such a file."""
        root = self._git.root
        if self._cwd != root:
            nearby = repository_path(given, root, self._cwd)
            if ".." in Path(given).parts or (await self._exists(nearby) and not await self._exists(given)):
                return self._diff.current_name(nearby)
        return self._diff.current_name(repository_path(given, root, root))

    async def _exists(self, path: str) -> bool:
        return path in self._diff or bool(await self._lines(path))

    async def _lines(self, path: str) -> list[str]:
        if path not in self._files:
            try:
                content = await self._git.raw("cat-file", "blob", f"{self._commit}:{path}")
                self._files[path] = content.decode("utf-8-sig", "replace").split("\n")
            except GitError:
                self._files[path] = []
        return self._files[path]

    async def _code(self, path: str, side: Side, line: int) -> str:
        if side == "LEFT":
            return self._diff.old_line(path, line)
        lines = await self._lines(path)
        return lines[line - 1] if line <= len(lines) else ""

    def _obstacle(self, finding: Finding) -> str:
        first = finding.start_line or finding.line
        if first > finding.line:
            return "`startLine` is after `line`, which makes no range of the diff."
        if not self._diff.covers(finding.path, finding.side, first, finding.line):
            return f"{finding.place} is outside the diff. {self._possible_lines(finding)}"
        if len(finding.body.encode()) > BODY_LIMIT - MARKER_ROOM:
            return f"It is too long for a comment on a line, which holds {BODY_LIMIT:,} bytes."
        return ""

    def _possible_lines(self, finding: Finding) -> str:
        spans = self._diff.spans(finding.path, finding.side)
        if not spans:
            return f"The diff shows no line of that file on side {finding.side}."
        nearest = sorted(spans, key=lambda span: abs(span.start - finding.line))[:SPANS_SHOWN]
        listed = ", ".join(f"{span[0]}-{span[-1]}" for span in sorted(nearest, key=lambda span: span.start))
        return f"A comment must lie within one hunk. The nearest are lines {listed}."

    async def _repeat(self, finding: Finding, code: str) -> str:
        if finding.fingerprint not in self._earlier:
            return ""
        if not self._earlier[finding.fingerprint]:
            return "An earlier review already made this finding. Do not reword it."
        for opened in self._earlier[finding.fingerprint]:
            if not await self._is_on_identical_line(opened, finding, code):
                return f"An earlier review already made this finding, in {_named(opened)}. Do not reword it."
        return ""

    async def _rewording(self, finding: Finding, code: str) -> str:
        """A model seldom says a thing twice in the same words. Likeness is a guess, so the agent can overrule it."""
        for opened in self._threads if finding.fingerprint not in self._challenged else ():
            same_code = (opened.path, _its_code(opened)) == (finding.path, code.split())
            alike = same_code and _are_alike(opened.posts[0].body, finding.body)
            if alike and not await self._is_on_identical_line(opened, finding, code):
                self._challenged.add(finding.fingerprint)
                return (
                    f"An earlier review seems to have already made this finding, in {_named(opened)}. "
                    "Only if yours is another problem, make the same call again."
                )
        return ""

    async def _is_on_identical_line(self, opened: ReviewThread, finding: Finding, code: str) -> bool:
        """Whether the thread sits on another line that reads the same, so that its line has not merely moved."""
        if opened.line is None or opened.line == finding.line:
            return False
        return (await self._code(finding.path, opened.side, opened.line)).split() == code.split()


def _its_code(opened: ReviewThread) -> list[str]:
    """The words of the line that a thread is about, at which its hunk ends."""
    return opened.hunk.rstrip("\n").rpartition("\n")[2][1:].split()


def _named(opened: ReviewThread) -> str:
    return f"thread {opened.posts[0].id}, which {'has been resolved' if opened.is_resolved else 'is still open'}"


def _are_alike(one: str, other: str) -> bool:
    """By the stems of their longer words."""
    first, second = (
        {word[:4] for word in re.findall(r"\w{4,}", _NOT_PROSE.sub(" ", text).casefold())} for text in (one, other)
    )
    return len(first & second) >= max(2, SHARED_WORDS * min(len(first), len(second)))
