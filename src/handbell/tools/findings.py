"""Checks a finding when it is made: can it be anchored, and has it been made before?"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from difflib import SequenceMatcher
from pathlib import Path

from handbell.domain.errors import Problem
from handbell.domain.ledger import Finding
from handbell.domain.thread import ReviewThread, Side, Thread
from handbell.forge.diff import Diff
from handbell.forge.reviews import findings_in_text, fingerprint, own_findings, own_posts, without_fix_links
from handbell.git.command import Git, GitError
from handbell.text.marker import strip_markers
from handbell.text.sanitise import sanitise
from handbell.text.split import BODY_LIMIT
from handbell.tools.paths import repository_path

SPANS_SHOWN = 20
MARKER_ROOM = 200
NEARBY = 5  # lines, within which the same words are the same finding
QUOTE_LIMIT = 1500


class FindingChecker:
    """`diff_text` gives the pull request's diff at `commit`, and may fetch. It is not called without a finding."""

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
