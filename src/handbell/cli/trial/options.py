"""What `handbell try` is asked to do. Each field is an option of the command."""

from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from handbell.claude.settings import merge
from handbell.domain.errors import Problem

_STEP_AND_EVENT = ("named", "job", "step", "values", "issue", "pr", "comment", "label", "assign", "event", "payload")


@dataclass(kw_only=True)
class Options:
    named: Annotated[list[str] | None, Argument(metavar="WORKFLOW|URL", hidden=True)] = None
    job: Annotated[str, Option(metavar="ID", help="The job, if several steps would run.")] = ""
    step: Annotated[str, Option(metavar="NAME", help="The step's id, name or line, likewise.")] = ""
    issue: Annotated[str, Option(metavar="TEXT", help="Open an issue. The first line is its title.")] = ""
    pr: Annotated[bool, Option("--pr", help="Open the current branch as a pull request.")] = False
    base: Annotated[str, Option(metavar="BRANCH", help="Its base. By default, the default branch.")] = ""
    comment: Annotated[str, Option(metavar="TEXT", help="Comment on the issue or pull request.")] = ""
    label: Annotated[str, Option(metavar="NAME", help="Put a label on it.")] = ""
    assign: Annotated[str, Option(metavar="LOGIN", help="Assign it to someone.")] = ""
    stranger: Annotated[bool, Option("--stranger", help="Write as someone without write access.")] = False
    event: Annotated[str, Option(metavar="NAME", help="The event, if it is not the obvious one.")] = ""
    payload: Annotated[Path | None, Option(metavar="FILE", help="Take the event from a JSON payload.")] = None
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Give an expression its value: inputs.topic=docs.")
    ] = None
    patch: Annotated[Path | None, Option(metavar="FILE", help="Keep the changes, for `git apply`.")] = None
    transcript: Annotated[Path | None, Option(metavar="FILE", help="Keep the transcript, for `handbell report`.")] = (
        None
    )
    verbose: Annotated[bool, Option("--verbose", "-v", help="Unfold the log, and show the summary and outputs.")] = (
        False
    )
    yes: Annotated[bool, Option("--yes", "-y", help="Start without asking.")] = False
    demo: Annotated[bool, Option("--demo", help="Fix a bug in a sample repository, with a scripted model.")] = False
    scripted: Annotated[bool, Option("--scripted", help="Use a scripted model, which only adds a file.")] = False
    live: Annotated[bool, Option("--live", help="With --demo: use the real model and your key.")] = False

    def __post_init__(self) -> None:
        """Mistakes are found out now, not after the run has been paid for."""
        self.job, self.step, self.base = self.job.strip(), self.step.strip(), self.base.strip()
        self.label, self.assign, self.event = self.label.strip(), self.assign.strip(), self.event.strip().lower()
        urls = [word.strip() for word in self.named or () if "://" in word]
        files = [Path(word) for word in self.named or () if "://" not in word]
        if urls[1:] or files[1:]:
            named = ", ".join(self.named or ())
            raise Problem(f"Too much is named: {named}.", "Name one workflow and one URL at most; quote texts.")
        self.workflow, self.url = next(iter(files), None), "".join(urls)
        self.values: dict[str, Any] = reduce(merge, map(_nested, self.assignments or ()), {})
        for exclusive in (("issue", "pr", "url", "payload"), ("comment", "label", "assign", "payload")):
            if len(given := [name for name in exclusive if getattr(self, name)]) > 1:
                given = ["the URL" if name == "url" else f"`--{name}`" for name in given]
                raise Problem(f"{' and '.join(given)} describe different events.", "Give only one of them.")
        if self.base and not (self.pr or self.payload):
            raise Problem("`--base` is the base of a pull request.", "Add `--pr`.")
        for file in (self.patch, self.transcript):
            if file and (file.is_dir() or not file.parent.is_dir()):
                raise Problem(f"{file} cannot be written.", "Name a file in a folder that exists.")
        if self.live and not self.demo:
            raise Problem("`--live` belongs to `--demo`.", "Leave it out: the real model is the default.")
        if self.stranger and not (self.issue or self.comment):
            raise Problem("`--stranger` says who writes the issue or comment.", "Add `--issue` or `--comment`.")
        if self.demo and any(getattr(self, name) for name in _STEP_AND_EVENT):
            raise Problem("`--demo` brings its own workflow and event.", "For yours without a key, use `--scripted`.")


def _nested(assignment: str) -> Any:
    """`inputs.topic=docs` becomes `{"inputs": {"topic": "docs"}}`."""
    name, equals, text = assignment.partition("=")
    if not equals or "." not in name:
        raise Problem(f"`--set {assignment}` is not CONTEXT.NAME=VALUE.", "Write it as in `--set inputs.topic=docs`.")
    value: Any = {"true": True, "false": False}.get(text, text)
    return reduce(lambda inner, key: {key: inner}, reversed(name.strip().split(".")), value)
