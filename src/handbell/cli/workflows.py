"""Finds workflows and composite actions, and reads their steps."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import yaml

from handbell.cli.action_name import SERVER
from handbell.cli.diagnostics import Diagnostic
from handbell.cli.expressions import Context, may_hold, substitute
from handbell.cli.yaml_nodes import Document, Node, Value, WorkflowError
from handbell.domain.errors import Problem
from handbell.domain.platform import Platform
from handbell.forge.platforms import PLATFORMS, platform_of_step

WORKFLOWS = Path(".github/workflows")
_FOLDERS = [Path(platform.folder, "workflows") for platform in PLATFORMS]
CALLED = "workflow_call"  # also stands for the unknown events of a composite action
PERMISSIONS = "permissions:"  # what a diagnostic is about if it is not an input but the job's permissions
_WITH_INPUTS = ("workflow_dispatch", CALLED)
_SUFFIXES = (".yml", ".yaml")
_MANIFEST = "action.y*ml"
_LOCAL_USES = re.compile(r"""\buses["']?:\s*["']?\./([\w./@+-]+)""")
_OURS = re.compile(rf"{SERVER}[\w.-]+/handbell(?P<base>/base-action)?/?(@.*)?", re.IGNORECASE)
_REFERENCE = re.compile(
    rf"{SERVER}anthropics/claude-code-(action|(?P<base>action/base-action|base-action))(@.*)?", re.IGNORECASE
)
_LOCAL_NAME = re.compile(r"""^name: ["']?handbell\b(?P<base> base action)?""", re.MULTILINE)

Events = Mapping[str, tuple[str, ...]]  # with the `types` that the workflow lists, if any


@dataclass(frozen=True, kw_only=True)
class Step:
    file: Path
    line: int
    path: tuple[str | int, ...]  # the keys and the index that lead to it
    node: Node = field(compare=False, repr=False)
    id: str
    name: str
    uses: str
    run: str
    text: str = field(repr=False)  # all that it says, with the manifest of a local action
    platform: Platform = field(compare=False, repr=False)
    runs_on: str
    events: Events
    defaults: Mapping[str, Mapping[str, object]]  # by event: what its `inputs` are when nobody gives them
    conditions: tuple[str, ...]  # the job's `if` and the step's
    permissions: Mapping[str, str] | None  # `*` stands for all scopes; None leaves them to the repository or caller
    permissions_line: int
    env: Mapping[str, Value]  # the workflow's, the job's and the step's
    inputs: Mapping[str, Value]  # `with`, its names in lower case
    earlier: tuple["Step", ...] = ()
    later: tuple["Step", ...] = ()
    action: Literal["handbell", "reference", "other"] = "other"
    is_base: bool = False

    @property
    def job(self) -> str:
        """Empty in a composite action."""
        return str(self.path[1]) if self.path[0] == "jobs" else ""

    @property
    def place(self) -> str:
        return f"job {self.job}" if self.job else "composite action"

    @property
    def is_checkout(self) -> bool:
        return "checkout" in self.uses.lower()

    @property
    def checkouts(self) -> list["Step"]:
        return [step for step in self.earlier if step.is_checkout]

    def permission(self, scope: str) -> str | None:
        return None if self.permissions is None else self.permissions.get(scope, self.permissions.get("*", "none"))

    def with_env(self, context: Context) -> Context:
        """`context`, with those of the step's variables that it makes known."""
        values = {name: substitute(value.text, context) for name, value in self.env.items()}
        return {**context, "env": {name: text for name, text in values.items() if "${{" not in text}}

    def locate(self, diagnostic: Diagnostic) -> Diagnostic:
        """Points at the line of the input that holds what the message quotes, or at the step if it lacks the input."""
        if diagnostic.line:
            return diagnostic
        value = {**self.inputs, PERMISSIONS: Value("", self.permissions_line)}.get(diagnostic.about)
        quoted = (part for part in re.findall("`([^`]+)`", diagnostic.message) if value and part in value.text)
        return replace(diagnostic, file=self.file, line=value.line_of(next(quoted, "")) if value else self.line)

    def may_run(self, context: Context) -> bool:
        return all(may_hold(condition, context) for condition in self.conditions)


def repository_root(start: Path) -> Path:
    """The nearest folder at or above `start` that is a checkout or has workflows, or else `start`."""
    folders = (start, *start.parents)
    return next((folder for folder in folders if (folder / ".git").exists() or _has_workflows(folder)), start)


def _has_workflows(root: Path) -> bool:
    return any((root / folder).is_dir() for folder in _FOLDERS)


def workflow_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.y*ml") if path.suffix in _SUFFIXES)


def find_files(paths: Sequence[Path]) -> list[Path]:
    """The files that `paths` name. A repository, the default, stands for its workflows and its composite actions."""
    files: list[Path] = []
    for path in paths or [repository_root(Path.cwd())]:
        if not path.is_dir():
            found = [path]
        elif not paths or _has_workflows(path):
            found = _repository_files(path)
        else:
            found = workflow_files(path)
        if not found:
            raise Problem(f"There is no workflow in {path}.", "Name a file, or write one with `handbell init`.")
        files += found
    return list({file.resolve(): file for file in files}.values())


def _repository_files(root: Path) -> list[Path]:
    files: list[Path] = []
    for workflows in _FOLDERS:
        files += [*workflow_files(root / workflows), *sorted((root / workflows.parent).rglob(_MANIFEST))]
    files += root.glob(_MANIFEST)
    followed = set()
    for file in files:  # it grows, since a composite action may use another
        for folder in _LOCAL_USES.findall(file.read_text(encoding="utf-8", errors="replace") if file.is_file() else ""):
            if folder not in followed and (root / folder).resolve().is_relative_to(root.resolve()):
                followed.add(folder)
                files += (root / folder).glob(_MANIFEST)
    return [file for file in files if file.suffix in _SUFFIXES]


def read_steps(file: Path, root: Path) -> list[Step]:
    """Those that run handbell or the reference action. `root` is the repository, where `uses: ./path` is looked up."""
    return [step for step in all_steps(Document.read(file), root) if step.action != "other"]


def all_steps(document: Document, root: Path) -> Iterator[Step]:
    """The steps of a workflow or a composite action, in order."""
    workflow = document.parse()
    jobs: dict[tuple[str, ...], Node] = {("jobs", name): job for name, job in workflow["jobs"].entries.items()}
    events = _events(workflow["on"])
    if not jobs and workflow["runs"].entries:
        jobs, events = {("runs",): workflow["runs"]}, {CALLED: ()}
    if workflow.node and not jobs:  # a file that is all comment harms nothing
        line = workflow["jobs"].line
        raise WorkflowError(document.file, line, "There are no `jobs`.", "Name a workflow, or add its jobs.")
    for path, job in jobs.items():
        nodes = enumerate(job["steps"].items)
        steps = tuple(_step(node, (*path, "steps", index), job, workflow, events, root) for index, node in nodes)
        for index, step in enumerate(steps):
            yield replace(step, earlier=steps[:index], later=steps[index + 1 :])


def _events(on: Node) -> dict[str, tuple[str, ...]]:
    listed = {name: tuple(kind.text for kind in filters["types"].items) for name, filters in on.entries.items()}
    return listed or {event.text: () for event in on.items}


def _defaults(inputs: Node) -> Iterator[tuple[str, object]]:
    for name, spec in inputs.entries.items():
        kind, default = spec["type"].text, spec["default"]
        if kind == "boolean":
            yield name, default.text == "true"
        elif kind == "choice" and not default.node:
            yield from ((name, option.text) for option in spec["options"].items[:1])
        elif (default.node or spec["required"].text != "true") and "${{" not in default.text:
            yield name, default.text


def _step(node: Node, path: tuple[str | int, ...], job: Node, workflow: Node, events: Events, root: Path) -> Step:
    if not node.entries:
        fault = "This step is text, not keys with values."
        raise WorkflowError(node.document.file, node.line, fault, "Put a plain space after each colon.")
    uses = node["uses"].text.strip()
    manifests = (root / uses).glob(_MANIFEST) if uses.startswith("./") else ()
    manifest = "".join(file.read_text(encoding="utf-8-sig", errors="replace") for file in manifests)
    action, is_base = _action(uses, manifest)
    env = {name: value for level in (workflow, job, node) for name, value in level["env"].values}
    given = (*env.items(), *node["with"].values)
    permissions = (job if "permissions" in job.entries else workflow)["permissions"]
    platform = platform_of_step(node.document.file, uses)
    return Step(
        file=node.document.file,
        line=(node["uses"] if node["uses"].node else node["run"]).line,
        path=path,
        node=node,
        id=node["id"].text,
        name=node["name"].text,
        uses=uses,
        run=node["run"].text,
        text="\n".join((uses, node["run"].text, manifest, *(f"{name}: {value.text}" for name, value in given))),
        platform=platform,
        runs_on=" ".join(label.text for label in job["runs-on"].items),
        events=events,
        defaults={event: dict(_defaults(workflow["on"][event]["inputs"])) for event in events if event in _WITH_INPUTS},
        conditions=(job["if"].text, node["if"].text),
        permissions=None if "permissions" in platform.lacks else _permissions(permissions),
        permissions_line=permissions.line if permissions.node else job.line,
        env=env,
        inputs={name.lower(): value for name, value in node["with"].values},
        action=action,
        is_base=is_base,
    )


def _permissions(node: Node) -> dict[str, str] | None:
    if node.node is None:
        return None
    if isinstance(node.node, yaml.ScalarNode):
        return {"*": node.text.removesuffix("-all") or "none"}
    return {scope: level.text for scope, level in node.values}


def _action(uses: str, manifest: str) -> tuple[Literal["handbell", "reference", "other"], bool]:
    found = _LOCAL_NAME.search(manifest) if uses.startswith("./") else _OURS.fullmatch(uses)
    if found:
        return "handbell", bool(found["base"])
    found = _REFERENCE.fullmatch(uses)
    return ("reference", bool(found["base"])) if found else ("other", False)
