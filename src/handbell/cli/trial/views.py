"""A rehearsal as the terminal shows it."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.constrain import Constrain
from rich.markdown import Markdown
from rich.padding import Padding
from rich.panel import Panel
from rich.rule import Rule
from rich.spinner import Spinner
from rich.syntax import Syntax
from rich.text import Text

from handbell.cli.console import columns, out
from handbell.cli.trial.effects import BranchDiff, Effects
from handbell.cli.trial.select_step import SelectedStep, describe
from handbell.rehearsal.records import Issue, Post, Pull
from handbell.rehearsal.runner import ActionResult
from handbell.rehearsal.step import Line
from handbell.text.templating import plural

WIDTH = 100
SHOWN_DIFF_LINES = 400

_ANNOTATIONS = {"error": "bold red", "warning": "yellow", "notice": "cyan"}


def heading(title: str) -> RenderableType:
    return Group("", Rule(Text(title, "bold"), align="left", style="dim"))


def show(*parts: RenderableType) -> None:
    for part in parts:
        out.print(part, width=min(out.width, WIDTH))


def introduction(selected: SelectedStep, model: str) -> Iterator[RenderableType]:
    payload = selected.event.payload
    yield heading("Rehearsal")
    facts = {
        "Step": describe(selected.step),
        "Event": f"{selected.event.name} {payload.get('action', '')}".strip() + f", by {selected.event.actor}",
        "GitHub": f"{selected.repo.name}, a throwaway copy on this machine",
        "Model": model,
    }
    yield columns(facts.items())
    yield from map(_issue, selected.repo.issues.values())
    if request := payload.get("comment") or payload.get("review"):
        yield _panel(request.get("body") or "", f"{selected.event.actor} wrote")
    yield from (_annotation("warning", text) for text in _differences(selected))


def _differences(selected: SelectedStep) -> Iterator[str]:
    if selected.step.action == "reference":
        yield "This step uses claude-code-action. It is rehearsed with handbell."
    if skipped := selected.skipped_steps:
        yield f"Only the checkout comes before it here, without the job's {plural(len(skipped), 'other step')}."
    if skipped and "verify" in selected.step.inputs:
        yield "`verify` runs without what they would install, and a failure of it costs the agent more turns."
    if selected.unknown:
        yield f"Taken as unset, unless given with --set: {', '.join(dict.fromkeys(selected.unknown))}"


class LogView:
    """Prints the log as it comes. As on GitHub, a group shows only its title."""

    def __init__(self, *, unfold: bool) -> None:
        self._unfold = unfold
        self._in_group = False

    def __call__(self, line: Line) -> None:
        if line.command in _ANNOTATIONS:
            show(_annotation(line.command, line.text))
        elif line.command in ("group", "endgroup"):
            self._in_group = line.command == "group"
            if self._in_group:
                show(Text(f"{'▾' if self._unfold else '▸'} {line.text}", "dim"))
        elif not self._in_group:
            show(Text(line.text))
        elif self._unfold:
            out.print(Text(f"  {line.text}", "dim"), soft_wrap=True)


def progress(effects: Effects, spinner: Spinner) -> RenderableType:
    """The newest comment, as someone who watches the thread would see it."""
    return Constrain(Group(*map(_post, effects.posts[-1:]), spinner), WIDTH)


def results(effects: Effects, changes: list[BranchDiff], result: ActionResult) -> Iterator[RenderableType]:
    posts = [post for post in effects.posts if post.body.strip() or post.verdict != "COMMENTED"]
    if written := [*map(_post, posts), *map(_issue, effects.opened), *(_edit(*edit) for edit in effects.edits)]:
        yield from (heading("On the local GitHub"), *written)
    if not posts and result.outputs.get("result"):
        yield from (heading("The agent's final message, which was not posted"), Markdown(result.outputs["result"]))
    if structured := result.outputs.get("structured_output"):
        yield from (heading("Structured output"), Text(structured))
    for change in changes:
        yield from _change(change)


def summary(result: ActionResult) -> Iterator[RenderableType]:
    yield from (heading("Step summary"), Markdown(result.summary))


def conclusion(result: ActionResult, *, is_scripted: bool) -> Text:
    outputs = result.outputs
    details = [plural(int(outputs["num_turns"]), "turn")] if outputs.get("num_turns") else []
    if is_scripted:
        details.append("scripted model, nothing spent")
    elif outputs.get("cost_usd"):
        details.append(f"about ${float(outputs['cost_usd']):.2f}")
    mark = ("✓ success", "bold green") if result.conclusion == "success" else (f"✗ {result.conclusion}", "bold red")
    return Text.assemble("\n", mark, *(f" · {detail}" for detail in details))


def _annotation(kind: str, text: str) -> Text:
    return Text.assemble((f"{kind}: ", _ANNOTATIONS[kind]), text)


def _panel(body: str, title: str) -> Panel:
    return Panel(Markdown(body), title=Text(title, "bold not dim"), title_align="left", border_style="dim")


def _issue(issue: Issue) -> Panel:
    branches = f" ({issue.head} → {issue.base})" if isinstance(issue, Pull) else ""
    return _panel(issue.body or "*No description.*", f"#{issue.number} {issue.title}{branches}")


def _post(post: Post) -> RenderableType:
    author = post.author.login
    if anchor := post.anchor:
        return Padding.indent(_panel(post.body, f"{author} on {anchor.path}:{anchor.line or ''}".removesuffix(":")), 2)
    if post.kind == "review":
        return _panel(post.body, f"{author} reviewed #{post.issue.number}: {post.verdict.lower().replace('_', ' ')}")
    return _panel(post.body, f"{author} commented on #{post.issue.number}")


def _edit(number: int, name: str, value: object) -> Text:
    shown = ", ".join(value) if isinstance(value, list) else value
    return Text(f"#{number} {name}: {shown or 'none'}")


def _change(change: BranchDiff) -> Iterator[RenderableType]:
    yield heading(f"Branch {change.branch}" if change.branch else "Left in the workspace")
    if change.commits:
        yield Text(f"{change.commits}\n", "yellow")
    lines = change.patch.decode(errors="replace").splitlines()
    yield Syntax("\n".join(lines[:SHOWN_DIFF_LINES]), "diff", theme="ansi_dark", word_wrap=True)
    if len(lines) > SHOWN_DIFF_LINES:
        yield Text(f"… and {plural(len(lines) - SHOWN_DIFF_LINES, 'more line')}. --patch keeps them all.", "dim")
