"""Reads workflow files, as GitHub does, into the steps that run handbell or the reference action."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import yaml

from handbell.cli.expressions import Context, may_hold, substitute
from handbell.domain.errors import Problem

WORKFLOWS = Path(".github/workflows")
MAX_WORKFLOW_BYTES = 1_000_000
_WITH_INPUTS = ("workflow_dispatch", "workflow_call")
_OURS = re.compile(r"[\w.-]+/handbell(?P<base>/base-action)?/?(@.*)?", re.IGNORECASE)
_REFERENCE = re.compile(
    r"anthropics/claude-code-(action|(?P<base>action/base-action|base-action))(@.*)?", re.IGNORECASE
)
_LOCAL_NAME = re.compile(r"""^name: ["']?handbell\b(?P<base> base action)?""", re.MULTILINE)


class WorkflowError(Problem):
    """A file that GitHub would not accept either."""

    def __init__(self, file: Path, line: int, fault: str, remedy: str) -> None:
        super().__init__(f"{file}:{line}: {fault}", remedy)
        self.line = line
        self.fault = fault


@dataclass(frozen=True)
class Value:
    """A scalar as the text that an action would get, its expressions not yet filled in."""

    text: str
    line: int  # of its key
    is_block: bool = False  # written with `|`, so that its lines are the file's

    def line_of(self, part: str) -> int:
        found = self.is_block and part and part in self.text
        return self.line + 1 + self.text.count("\n", 0, self.text.index(part)) if found else self.line


@dataclass(frozen=True, kw_only=True)
class Step:
    file: Path
    line: int
    job: str
    id: str
    name: str
    uses: str
    events: Mapping[str, tuple[str, ...]]  # with the `types` that the workflow lists, if any
    defaults: Mapping[str, Mapping[str, object]]  # by event: what its `inputs` are when nobody gives them
    conditions: tuple[str, ...]  # the job's `if` and the step's
    permissions: Mapping[str, str] | None  # `*` stands for all scopes; None leaves them to the repository or caller
    permissions_line: int
    env: Mapping[str, Value]  # the workflow's, the job's and the step's
    inputs: Mapping[str, Value]  # `with`, its names in lower case
    earlier: tuple["Step", ...] = ()
    action: Literal["handbell", "reference", "other"] = "other"
    is_base: bool = False

    @property
    def checkouts(self) -> list["Step"]:
        return [step for step in self.earlier if "checkout" in step.uses.lower()]

    def permission(self, scope: str) -> str | None:
        return None if self.permissions is None else self.permissions.get(scope, self.permissions.get("*", "none"))

    def with_env(self, context: Context) -> Context:
        """`context`, with those of the step's variables that it makes known."""
        values = {name: substitute(value.text, context) for name, value in self.env.items()}
        return {**context, "env": {name: text for name, text in values.items() if "${{" not in text}}

    def may_run(self, context: Context) -> bool:
        return all(may_hold(condition, context) for condition in self.conditions)


def repository_root(start: Path) -> Path:
    """The nearest folder at or above `start` that is a checkout or has workflows, or else `start`."""
    folders = (start, *start.parents)
    return next((folder for folder in folders if (folder / ".git").exists() or (folder / WORKFLOWS).is_dir()), start)


def workflow_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*.y*ml") if path.suffix in (".yml", ".yaml"))


def read_steps(file: Path, root: Path) -> list[Step]:
    """`root` is the repository, in which a `uses: ./path` is looked up."""
    workflow = _load(file)
    if workflow.node and not workflow["jobs"].entries:  # a file that is all comment harms nothing
        raise WorkflowError(file, workflow["jobs"].line, "There are no `jobs`.", "Name a workflow, or add its jobs.")
    events = _events(workflow["on"])
    steps: list[Step] = []
    for name, job in workflow["jobs"].entries.items():
        earlier: list[Step] = []
        for node in job["steps"].items:
            step = _step(node, job, workflow, name, events)
            earlier.append(step)
            action, is_base = _action(step.uses, root)
            if action != "other":
                steps.append(replace(step, earlier=tuple(earlier[:-1]), action=action, is_base=is_base))
    return steps


class _Node:
    """A YAML node that knows its line. PyYAML's own values follow YAML 1.1, in which `on` is a boolean."""

    def __init__(self, file: Path, node: yaml.Node | None, line: int) -> None:
        self.file, self.node, self.line = file, node, line

    def __getitem__(self, key: str) -> "_Node":
        return self.entries.get(key) or _Node(self.file, None, self.line)

    @property
    def entries(self) -> dict[str, "_Node"]:
        entries = {}
        for key, value in self.node.value if isinstance(self.node, yaml.MappingNode) else ():
            name, line = str(key.value), key.start_mark.line + 1
            if name in entries:
                raise WorkflowError(self.file, line, f"`{name}` is given twice.", "Keep one of the two.")
            entries[name] = _Node(self.file, value, line)
        return entries

    @property
    def items(self) -> list["_Node"]:
        """A list's items, or a lone scalar."""
        if isinstance(self.node, yaml.SequenceNode):
            return [_Node(self.file, item, item.start_mark.line + 1) for item in self.node.value]
        return [self] if isinstance(self.node, yaml.ScalarNode) and self.text else []

    @property
    def text(self) -> str:
        if self.node is None:
            return ""
        if not isinstance(self.node, yaml.ScalarNode):
            fault = "A list or a mapping stands where GitHub accepts only text."
            raise WorkflowError(self.file, self.line, fault, "Put `|` after the colon to make a text of it.")
        text: str = self.node.value
        if self.node.style:
            return text
        if text in ("True", "TRUE", "False", "FALSE"):
            return text.lower()
        return "" if text in ("~", "null", "Null", "NULL") else text

    @property
    def values(self) -> Iterator[tuple[str, Value]]:
        for name, entry in self.entries.items():
            yield name, Value(entry.text, entry.line, getattr(entry.node, "style", "") == "|")


def _load(file: Path) -> _Node:
    try:
        if file.stat().st_size > MAX_WORKFLOW_BYTES:
            raise WorkflowError(file, 1, f"The file is over {MAX_WORKFLOW_BYTES:,} bytes.", "Is it a workflow?")
        return _Node(file, yaml.compose(file.read_text(encoding="utf-8-sig"), yaml.CBaseLoader), 1)
    except OSError as error:
        raise Problem(f"{file} cannot be read: {error.strerror}.", "Give the path of a workflow file.") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        remedy = "Check the indentation and the quotes at and before that line."
        raise WorkflowError(file, line, f"This is not valid YAML: {error.problem}.", remedy) from error
    except (UnicodeDecodeError, yaml.YAMLError) as error:
        raise WorkflowError(file, 1, "The file is not plain UTF-8 text.", "Save it as UTF-8.") from error


def _events(on: _Node) -> dict[str, tuple[str, ...]]:
    listed = {name: tuple(kind.text for kind in filters["types"].items) for name, filters in on.entries.items()}
    return listed or {event.text: () for event in on.items}


def _defaults(inputs: _Node) -> Iterator[tuple[str, object]]:
    for name, spec in inputs.entries.items():
        kind, default = spec["type"].text, spec["default"]
        if kind == "boolean":
            yield name, default.text == "true"
        elif kind == "choice" and not default.node:
            yield from ((name, option.text) for option in spec["options"].items[:1])
        elif (default.node or spec["required"].text != "true") and "${{" not in default.text:
            yield name, default.text


def _step(node: _Node, job: _Node, workflow: _Node, job_name: str, events: Mapping[str, tuple[str, ...]]) -> Step:
    permissions = (job if "permissions" in job.entries else workflow)["permissions"]
    return Step(
        file=node.file,
        line=node["uses"].line,
        job=job_name,
        id=node["id"].text,
        name=node["name"].text,
        uses=node["uses"].text.strip(),
        events=events,
        defaults={event: dict(_defaults(workflow["on"][event]["inputs"])) for event in events if event in _WITH_INPUTS},
        conditions=(job["if"].text, node["if"].text),
        permissions=_permissions(permissions),
        permissions_line=permissions.line if permissions.node else job.line,
        env=_environment((workflow, job, node)),
        inputs={name.lower(): value for name, value in node["with"].values},
    )


def _environment(levels: Sequence[_Node]) -> dict[str, Value]:
    return {name: value for level in levels for name, value in level["env"].values}


def _permissions(node: _Node) -> dict[str, str] | None:
    if node.node is None:
        return None
    if isinstance(node.node, yaml.ScalarNode):
        return {"*": node.text.removesuffix("-all") or "none"}
    return {scope: level.text for scope, level in node.values}


def _action(uses: str, root: Path) -> tuple[Literal["handbell", "reference", "other"], bool]:
    if uses.startswith("./"):
        manifest = root / uses / "action.yml"
        found = manifest.is_file() and _LOCAL_NAME.search(manifest.read_text(encoding="utf-8-sig", errors="replace"))
    else:
        found = _OURS.fullmatch(uses)
    if found:
        return "handbell", bool(found["base"])
    found = _REFERENCE.fullmatch(uses)
    return ("reference", bool(found["base"])) if found else ("other", False)
