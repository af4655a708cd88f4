"""Writes the first message of each mode. What does not fit the thread's budget goes to a file that it names."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from handbell.domain.plan import Prompt
from handbell.domain.rules import INLINE
from handbell.domain.thread import ReviewThread
from handbell.events.request import Mode
from handbell.events.trigger import Trigger
from handbell.prompt.briefing import AllowedCommands, Briefing
from handbell.prompt.discussion import Item
from handbell.secrets.matcher import TOKEN_SHAPES
from handbell.text.sanitise import defuse_paths, sanitise_line, strip_invisible
from handbell.text.templating import environment, render

TEMPLATE_LIMIT = 8_000
# A request with such a word, and no word of a review, gets no rules for reviews. A wrong guess takes no tool away.
_ONLY_A_CHANGE = re.compile(r"(?!.*(review|look|check|find))(?=.*\b(fix|add|implement|rebase)\b)", re.I | re.S)
# In characters. With a request of GitHub's greatest length and a diff they add up to 195,000.
BODY_LIMIT = 24_000
POST_LIMIT = 8_000
LINKED_LIMIT = 3_000  # for each of five issues at most
DISCUSSION_LIMIT = 45_000
THREADS_LIMIT = 14_000
FILES_LIMIT = 6_000
HUNK_LINES = 20
_UNLIMITED = 10**9


def first_message(briefing: Briefing, mode: Mode) -> Prompt:
    if mode.gives_context:
        return _tag_prompt(briefing, mode.trigger, mode.command_line)
    return _agent_prompt(briefing, mode.command_line)


def _tag_prompt(briefing: Briefing, trigger: Trigger | None, command: str) -> Prompt:
    """Everyone's text goes in earlier blocks, where it attaches no file and so can stay as typed."""
    event, job, task = briefing.event, briefing.job, briefing.inputs.prompt
    thread, files = background("prompt/thread.md", briefing)
    request = render(
        "prompt/request.md",
        **vars(briefing),
        trigger=trigger,
        visible=sanitise_line,
        task="" if task == command else task,
        hunk=hunk_tail(strip_invisible(event.position.hunk)) if event.position else "",
    )
    asker = trigger.author if trigger and not trigger.author.is_bot else None
    post = briefing.discussion.post if briefing.discussion and trigger and trigger.kind == "mention" else None
    method = render(
        "prompt/method.md",
        **vars(briefing),
        commands=AllowedCommands(briefing.tools),
        brief=job.variable("USE_SIMPLE_PROMPT").lower() == "true",
        may_review=bool(task) or not (post and _ONLY_A_CHANGE.match(post.body)),
        coauthor=asker and f"{asker.login} <{job.email(asker)}>",
    )
    redact = TOKEN_SHAPES.redact  # tokens that people pasted into the thread
    template = briefing.pull_template[:TEMPLATE_LIMIT]
    form = render("prompt/pull_template.md", nonce=briefing.nonce, template=template) if template else ""
    *earlier, last = filter(None, [redact(thread), redact(request), form, _verify(briefing), method, command])
    return Prompt((*earlier, defuse_paths(last)), {path: redact(text) for path, text in files.items()})


def _agent_prompt(briefing: Briefing, command: str) -> Prompt:
    """The workflow's prompt as given. It often quotes an issue, so its `@path` attaches nothing either."""
    text = briefing.inputs.prompt
    earlier, files = background("prompt/earlier_review.md", briefing) if briefing.earlier_review else ("", {})
    withheld = render("prompt/withheld.md", sandbox=briefing.sandbox)
    reproduce = render("prompt/reproduce.md", commands=AllowedCommands(briefing.tools), sandbox=briefing.sandbox)
    before = [earlier, reproduce if briefing.tools.server(INLINE) else "", withheld, _verify(briefing)]
    blocks = [*filter(None, before), defuse_paths(text) if command else text]
    if not command and defuse_paths(text) != text:
        blocks.append(render("prompt/unattached.md"))
    return Prompt(tuple(blocks), files)


def _verify(briefing: Briefing) -> str:
    script = briefing.inputs.verify
    return render("prompt/verify.md", script=TOKEN_SHAPES.redact(script)) if script else ""


@dataclass(frozen=True)
class Fitted:
    lines: Sequence[str] = ()
    left_out: int = 0


def background(template: str, briefing: Briefing) -> tuple[str, dict[Path, str]]:
    """The text, and the file with all of it if anything was cut."""
    path = briefing.job.downloads / "thread.md"
    text = render(template, **_sections(briefing, path))
    return text, {path: render(template, **_sections(briefing, None))} if str(path) in text else {}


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
        "linked": [(name, issue, clip(issue.body, LINKED_LIMIT)) for name, issue in briefing.discussion.linked.items()],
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
