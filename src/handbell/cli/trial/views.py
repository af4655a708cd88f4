"""A rehearsal as the terminal shows it: the event, the log, and what the run changed."""

from collections.abc import Iterator
from typing import NamedTuple

from rich.console import Group, RenderableType
from rich.constrain import Constrain
from rich.live import Live
from rich.markdown import Markdown
from rich.padding import Padding
from rich.panel import Panel
from rich.rule import Rule
from rich.spinner import Spinner
from rich.syntax import Syntax
from rich.text import Text

from handbell.cli.console import out
from handbell.cli.trial.select_step import SelectedStep
from handbell.rehearsal.records import Issue, Post, Pull
from handbell.rehearsal.repository import Repository
from handbell.rehearsal.runner import ActionResult, LocalJob
from handbell.rehearsal.step import Line
from handbell.text.templating import plural

WIDTH = 100
SHOWN_DIFF_LINES = 400

_ANNOTATIONS = {"error": "bold red", "warning": "yellow", "notice": "cyan"}


class BranchDiff(NamedTuple):
    branch: str  # empty for what was left in the workspace
    commits: str
    patch: bytes


class Effects:
    """Records the state just before the run. Each property compares the present state with that."""

    def __init__(self, repo: Repository, job: LocalJob) -> None:
        self._repo, self._job = repo, job
        self._bodies = {post.id: post.body for post in repo.posts}
        self._issues = {number: _editable_fields(issue) for number, issue in repo.issues.items()}
        self._refs_before = repo.git.refs("refs/")
        self._checked_out = job.git.find("HEAD") if (job.git.path / ".git").exists() else None

    @property
    def posts(self) -> list[Post]:
        """The new and the edited ones, except for a review that only carries comments on lines."""
        changed = (post for post in self._repo.posts if post.body != self._bodies.get(post.id))
        return [post for post in changed if post.body.strip() or post.verdict != "COMMENTED"]

    @property
    def issues(self) -> Iterator[RenderableType]:
        """Each new issue or pull request, and each field that has changed of an old one."""
        for number, issue in self._repo.issues.items():
            now = _editable_fields(issue)
            if number not in self._issues:
                yield _issue(issue)
            changed = (name for name, before in self._issues.get(number, {}).items() if now[name] != before)
            yield from (Text(f"#{number} {name}: {now[name] or 'none'}") for name in changed)

    def changes(self) -> list[BranchDiff]:
        """The branches that moved, the one with most commits last. If none did, what is left in the workspace."""
        heads, before = self._repo.git.refs(), self._refs_before
        pushed = [self._pushed(branch, head) for branch, head in heads.items() if head != before.get(f"heads/{branch}")]
        changes = sorted(pushed, key=lambda change: change.commits.count("\n"))
        if not changes and self._checked_out:
            self._job.git("add", "--all")
            changes = [BranchDiff("", "", self._job.git.raw("diff", "--cached", "--binary", self._checked_out))]
        return [change for change in changes if change.patch]

    def _pushed(self, branch: str, head: str) -> BranchDiff:
        git = self._repo.git
        new = "\n".join([head, *(f"^{sha}" for sha in self._refs_before.values())]).encode()
        reached = git("rev-list", "--boundary", "--stdin", stdin=new).split()
        start = next((sha.removeprefix("-") for sha in reached if sha.startswith("-")), head)
        commits = git("log", "--oneline", "--reverse", f"{start}..{head}")
        return BranchDiff(branch, commits, git.raw("diff", "--binary", start, head))


def _editable_fields(issue: Issue) -> dict[str, str]:
    lists = {"labels": ", ".join(issue.labels), "assignees": ", ".join(issue.assignees)}
    return {"title": issue.title, "body": issue.body, "state": issue.state} | lists


def heading(title: str) -> RenderableType:
    return Group("", Rule(Text(title, "bold"), align="left", style="dim"))


def show(*parts: RenderableType) -> None:
    for part in parts:
        out.print(part, width=min(out.width, WIDTH))


def show_start(selected: SelectedStep, *, is_scripted: bool) -> None:
    show(heading("Rehearsal"), *map(_issue, selected.repo.issues.values()))
    if request := selected.event.payload.get("comment") or selected.event.payload.get("review"):
        show(_panel(request.get("body") or "", f"{selected.event.actor} wrote"))
    out.show("trial_start.txt", selected=selected, is_scripted=is_scripted)


class LogView:
    """Prints the log as it comes. As on GitHub, a group shows only its title."""

    def __init__(self, *, unfold: bool) -> None:
        self._unfold = unfold
        self._in_group = False

    def __call__(self, line: Line) -> None:
        if line.command in _ANNOTATIONS:
            show(Text.assemble((f"{line.command}: ", _ANNOTATIONS[line.command]), line.text))
        elif line.command in ("group", "endgroup"):
            self._in_group = line.command == "group"
            if self._in_group:
                show(Text(f"{'▾' if self._unfold else '▸'} {line.text}", "dim"))
        elif not self._in_group:
            show(Text(line.text))
        elif self._unfold:
            out.print(Text(f"  {line.text}", "dim"), soft_wrap=True)


def progress(effects: Effects) -> Live:
    """Below the log: the newest comment, as someone who watches the thread would see it."""
    spinner = Spinner("dots", Text("Ctrl-C cancels", "dim"))

    def content() -> RenderableType:
        return Constrain(Group(*map(_post, effects.posts[-1:]), spinner), WIDTH)

    return Live(console=out, transient=True, get_renderable=content)


def show_results(effects: Effects, changes: list[BranchDiff], result: ActionResult) -> None:
    if written := [*map(_post, effects.posts), *effects.issues]:
        show(heading("On the local GitHub"), *written)
    if not effects.posts and result.outputs.get("result"):
        show(heading("The agent's final message, which was not posted"), Markdown(result.outputs["result"]))
    if structured := result.outputs.get("structured_output"):
        show(heading("Structured output"), Text(structured))
    for change in changes:
        show(*_change(change))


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


def _change(change: BranchDiff) -> Iterator[RenderableType]:
    yield heading(f"Branch {change.branch}" if change.branch else "Left in the workspace")
    if change.commits:
        yield Text(f"{change.commits}\n", "yellow")
    lines = change.patch.decode(errors="replace").splitlines()
    yield Syntax("\n".join(lines[:SHOWN_DIFF_LINES]), "diff", theme="ansi_dark", word_wrap=True)
    if len(lines) > SHOWN_DIFF_LINES:
        yield Text(f"… and {plural(len(lines) - SHOWN_DIFF_LINES, 'more line')}. --patch keeps them all.", "dim")
