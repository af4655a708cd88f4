"""Finds workflows and composite actions, and reads their steps."""

import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Literal, TypeVar

import yaml

from handbell.cli.action_name import SERVER
from handbell.cli.diagnostics import Diagnostic
from handbell.cli.expressions import EXPRESSION, Context, may_hold, substitute
from handbell.cli.yaml_nodes import Document, Node, Value, WorkflowError
from handbell.domain.errors import Problem
from handbell.forge.platforms import PLATFORMS, platform_of_step

T = TypeVar("T")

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


class Step:
    """One step, with all that its job and its workflow give it."""

    earlier: Sequence["Step"] = ()
    later: Sequence["Step"] = ()

    def __init__(self, node: Node, path: tuple[str | int, ...], job: Node, workflow: Node, root: Path) -> None:
        """`path` has the keys and the index that lead to `node`, and `root` is the repository."""
        if not node.entries:
            raise WorkflowError(node.document.file, node.line, "step_is_text")
        self.node, self.path, self.root, self.file = node, path, root, node.document.file
        self.line = (node["uses"] if node["uses"].node else node["run"]).line
        self.job = str(path[1]) if path[0] == "jobs" else ""  # empty in a composite action
        self.id, self.name, self.run = node["id"].text, node["name"].text, node["run"].text
        self.uses = node["uses"].text.strip()
        self.platform = platform_of_step(self.file, self.uses)
        self.runs_on = " ".join(label.text for label in job["runs-on"].items)
        self.conditions = (job["if"].text, node["if"].text)
        self.env = {name: value for level in (workflow, job, node) for name, value in level["env"].values}
        self.inputs = {name.lower(): value for name, value in node["with"].values}

        self.events = _events(workflow["on"]) if self.job else {CALLED: ()}
        # By event: what its `inputs` are when nobody gives them.
        self.defaults = {on: dict(_defaults(workflow["on"][on]["inputs"])) for on in _WITH_INPUTS if on in self.events}
        permissions = (job if "permissions" in job.entries else workflow)["permissions"]
        self.permissions = None if "permissions" in self.platform.lacks else _permissions(permissions)
        self._permissions_line = permissions.line if permissions.node else job.line

        manifests = (root / self.uses).glob(_MANIFEST) if self.uses.startswith("./") else ()
        manifest = "".join(file.read_text(encoding="utf-8-sig", errors="replace") for file in manifests)
        self.action, self.is_base = _action(self.uses, manifest)
        given = (f"{name}: {value.text}" for name, value in (*self.env.items(), *node["with"].values))
        self.text = "\n".join((self.uses, self.run, manifest, *given))  # all that it says, for searching

    def input(self, name: str) -> str:
        """As it is written, with its expressions. Empty if it is not given."""
        return self.inputs[name].text.strip() if name in self.inputs else ""

    @property
    def label(self) -> str:
        return f"{self.file.name}:{self.line}, {f'job {self.job}' if self.job else 'composite action'}"

    @property
    def is_checkout(self) -> bool:
        return "checkout" in self.uses.lower()

    @property
    def checkouts(self) -> list["Step"]:
        return [step for step in self.earlier if step.is_checkout]

    @property
    def steps_read(self) -> list[str]:
        """The ids of the steps whose results its expressions read."""
        texts = (self.run, *(value.text for value in (*self.env.values(), *self.inputs.values())))
        expressions = " ".join([self.conditions[1], *EXPRESSION.findall(" ".join(texts))])
        return re.findall(r"(?<![\w.'-])steps\.([\w-]+)\.(?:outputs|outcome|conclusion)", expressions)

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
        value = {**self.inputs, PERMISSIONS: Value("", self._permissions_line)}.get(diagnostic.about)
        quoted = (part for part in re.findall("`([^`]+)`", diagnostic.cause) if value and part in value.text)
        return diagnostic.at(self.file, value.line_of(next(quoted, "")) if value else self.line)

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


def _named_files(paths: Sequence[Path]) -> Iterator[Path]:
    """A repository, the default, stands for its workflows and its composite actions."""
    for path in paths or [repository_root(Path.cwd())]:
        if not path.is_dir():
            yield path
        elif found := _repository_files(path) if not paths or _has_workflows(path) else workflow_files(path):
            yield from found
        else:
            raise Problem(f"There is no workflow in {path}.", "Name a file, or write one with `handbell init`.")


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


def read_each(paths: Sequence[Path], read: Callable[[Path, Path], T]) -> tuple[list[T], list[Diagnostic]]:
    """What `read(file, root)` gives for each file that `paths` name, and the faults of the unreadable ones."""
    results, unreadable = [], []
    for file in {file.resolve(): file for file in _named_files(paths)}.values():
        try:
            results.append(read(file, repository_root(file.absolute().parent)))
        except WorkflowError as error:
            unreadable.append(error.diagnostic)
    return results, unreadable


def read_steps(file: Path, root: Path) -> list[Step]:
    """Those that run handbell or the reference action. `root` is the repository, where `uses: ./path` is looked up."""
    return [step for step in all_steps(Document.read(file), root) if step.action != "other"]


def all_steps(document: Document, root: Path) -> Iterator[Step]:
    """The steps of a workflow or a composite action, in order."""
    workflow = document.parse()
    jobs: dict[tuple[str, ...], Node] = {("jobs", name): job for name, job in workflow["jobs"].entries.items()}
    if not jobs and workflow["runs"].entries:
        jobs = {("runs",): workflow["runs"]}
    if workflow.node and not jobs:  # a file that is all comment harms nothing
        raise WorkflowError(document.file, workflow["jobs"].line, "no_jobs")
    for path, job in jobs.items():
        steps = [Step(node, (*path, "steps", n), job, workflow, root) for n, node in enumerate(job["steps"].items)]
        for index, step in enumerate(steps):
            step.earlier, step.later = steps[:index], steps[index + 1 :]
        yield from steps


def _events(on: Node) -> dict[str, tuple[str, ...]]:
    """Each with the `types` that the workflow lists, if any."""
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


def _permissions(node: Node) -> dict[str, str] | None:
    """`*` stands for all scopes. None leaves them to the repository or the caller."""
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
