"""Writes the first message of each mode."""

import re

from handbell.claude.names import INLINE
from handbell.domain.plan import Prompt
from handbell.events.request import Mode
from handbell.events.trigger import Trigger
from handbell.prompt.background import hunk_tail, review_background, thread_background
from handbell.prompt.briefing import AllowedCommands, Briefing
from handbell.secrets.matcher import TOKEN_SHAPES
from handbell.text.invisible import strip_invisible
from handbell.text.sanitise import defuse_paths, sanitise_line
from handbell.text.templating import render

TEMPLATE_LIMIT = 8_000
# A request with such a word, and no word of a review, gets no rules for reviews. A wrong guess takes no tool away.
_ONLY_A_CHANGE = re.compile(r"(?!.*(review|look|check|find))(?=.*\b(fix|add|implement|rebase)\b)", re.I | re.S)


def first_message(briefing: Briefing, mode: Mode) -> Prompt:
    if mode.gives_context:
        return _tag_prompt(briefing, mode.trigger, mode.command_line)
    return _agent_prompt(briefing, mode.command_line)


def _tag_prompt(briefing: Briefing, trigger: Trigger | None, command: str) -> Prompt:
    """Everyone's text goes in earlier blocks, where it attaches no file and so can stay as typed."""
    event, job, task = briefing.event, briefing.job, briefing.inputs.prompt
    background = thread_background(briefing)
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
    *earlier, last = filter(None, [redact(background.text), redact(request), form, _verify(briefing), method, command])
    return Prompt((*earlier, defuse_paths(last)), {path: redact(text) for path, text in background.files.items()})


def _agent_prompt(briefing: Briefing, command: str) -> Prompt:
    """The workflow's prompt as given. It often quotes an issue, so its `@path` attaches nothing either."""
    text = briefing.inputs.prompt
    background = review_background(briefing)
    withheld = render("prompt/withheld.md", sandbox=briefing.sandbox)
    reproduce = render("prompt/reproduce.md", commands=AllowedCommands(briefing.tools), sandbox=briefing.sandbox)
    before = [background.text, reproduce if briefing.tools.server(INLINE) else "", withheld, _verify(briefing)]
    blocks = [*filter(None, before), defuse_paths(text) if command else text]
    if not command and defuse_paths(text) != text:
        blocks.append(render("prompt/unattached.md"))
    return Prompt(tuple(blocks), background.files)


def _verify(briefing: Briefing) -> str:
    script = briefing.inputs.verify
    return render("prompt/verify.md", script=TOKEN_SHAPES.redact(script)) if script else ""
