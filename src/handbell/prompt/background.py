"""Renders the thread for the prompt, within a budget. What does not fit goes to a file that the prompt names."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from handbell.domain.thread import ReviewThread
from handbell.prompt.briefing import Briefing
from handbell.prompt.discussion import Item
from handbell.text.sanitise import sanitise_line
from handbell.text.templating import environment, render

# In characters. With a request of GitHub's greatest length and a diff they add up to 195,000.
BODY_LIMIT = 24_000
POST_LIMIT = 8_000
LINKED_LIMIT = 3_000  # for each of five issues at most
DISCUSSION_LIMIT = 45_000
THREADS_LIMIT = 14_000
FILES_LIMIT = 6_000
HUNK_LINES = 20
_UNLIMITED = 10**9


@dataclass(frozen=True)
class Fitted:
    lines: Sequence[str] = ()
    left_out: int = 0


@dataclass(frozen=True)
class Background:
    text: str = ""
    files: dict[Path, str] = field(default_factory=dict)


def thread_background(briefing: Briefing) -> Background:
    return _background("prompt/thread.md", briefing)


def review_background(briefing: Briefing) -> Background:
    """For a prompt-driven review, which gets no thread: only what it found before."""
    return _background("prompt/earlier_review.md", briefing) if briefing.earlier_review else Background()


def _background(template: str, briefing: Briefing) -> Background:
    path = briefing.job.downloads / "thread.md"
    text = render(template, **_sections(briefing, path))
    return Background(text, {path: render(template, **_sections(briefing, None))} if str(path) in text else {})


def _sections(briefing: Briefing, rest: Path | None) -> dict[str, Any]:
    """Without `rest`, the file for what is cut, nothing is cut."""
    assert briefing.discussion
    earlier = briefing.earlier_review
    own = earlier.findings if earlier else frozenset()
    items = briefing.discussion.items
    findings = [each for each in items if isinstance(each, ReviewThread) and each.posts[0].id in own]
    others = [each for each in items if not isinstance(each, ReviewThread) or each.posts[0].id not in own]
    without_hunks = [change for change in briefing.changes or () if change.path not in briefing.diff]

    def limit(characters: int) -> int:
        return characters if rest else _UNLIMITED

    def clip(text: str, characters: int = POST_LIMIT) -> str:
        return text if len(text) <= limit(characters) else f"{text[:characters]}\n[cut; all of it is in {rest}]"

    helpers = {"nonce": briefing.nonce, "clip": clip, "visible": sanitise_line}
    parts: Any = environment().get_template("prompt/parts.md").make_module(helpers)

    def item(each: Item) -> str:
        if isinstance(each, ReviewThread):
            return clip(parts.thread(each, hunk_tail(each.hunk)), THREADS_LIMIT - 500)
        return str(parts.post(each))

    def newest(items: Sequence[Item], characters: int) -> Fitted:
        fitted = _fit(items[::-1], item, limit(characters))
        return Fitted(fitted.lines[::-1], fitted.left_out)

    return {
        **vars(briefing),
        **helpers,
        "rest": rest,
        "body": clip(briefing.discussion.body, BODY_LIMIT),
        "files": _fit(without_hunks, parts.change, limit(FILES_LIMIT)),
        "linked": [replace(issue, body=clip(issue.body, LINKED_LIMIT)) for issue in briefing.discussion.linked],
        "files_since": _fit((earlier and earlier.changes) or (), parts.change, limit(FILES_LIMIT // 2)),
        "items": newest(others, DISCUSSION_LIMIT),
        "findings": newest(sorted(findings, key=lambda each: not each.is_resolved), THREADS_LIMIT),
        "beside": newest(briefing.discussion.beside_post, THREADS_LIMIT),
    }


def hunk_tail(hunk: str) -> str:
    """A hunk ends at the line that was commented on."""
    return "\n".join(line[:300] for line in hunk.splitlines()[-HUNK_LINES:])


def _fit(items: Sequence[Any], show: Callable[[Any], str], characters: int) -> Fitted:
    lines = []
    for each in items:
        line = show(each).strip()
        if (characters := characters - len(line) - 1) < 0:
            break
        lines.append(line)
    return Fitted(lines, len(items) - len(lines))
