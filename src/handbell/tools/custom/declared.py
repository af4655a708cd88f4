"""Reads the `tools` input: a YAML list of commands, and of settings for Python tools."""

import re
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from handbell.domain.errors import Problem
from handbell.tools.custom.function import describe_faults

DEFAULT_TIMEOUT_SECONDS = 120
# The model API allows 64 characters for a name, of which `mcp__custom__` takes 13.
IDENTIFIER = re.compile(r"^[A-Za-z0-9_-]{1,51}$")
_SHAPE = "Each entry has `identifier`, and may have `description`, `params`, `run`, `env`, `timeout` and `enabled`."

VariableName = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


class Entry(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    identifier: str = Field(pattern=IDENTIFIER.pattern)
    description: str = ""
    params: dict[str, Any] = {}
    run: str = Field(default="", repr=False)
    env: dict[VariableName, str] = Field(default={}, repr=False)
    timeout: float = Field(default=DEFAULT_TIMEOUT_SECONDS, gt=0, allow_inf_nan=False)
    enabled: bool = True


class _Loader(yaml.SafeLoader):
    """Has only JSON's types, so that `no`, `on` and `2024-01-01` in a schema stay text."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
_Loader.add_constructor(
    "tag:yaml.org,2002:bool", lambda _, node: {"true": True, "false": False}.get(node.value.lower(), node.value)
)


def parse_tools_input(yaml_text: str) -> list[Entry]:
    """No message quotes the input, which may hold secrets."""
    entries: dict[str, Entry] = {}
    try:
        root = yaml.compose(yaml_text, _Loader)
        if root and not isinstance(root, yaml.SequenceNode):
            raise _problem(root, "it is not a list.", "Start each tool with `- identifier:`.")
        for node in root.value if root else ():
            entry = _entry(node)
            if entries.setdefault(entry.identifier, entry) is not entry:
                raise _problem(node, f"`{entry.identifier}` is there twice.", "Rename or remove one.")
    except (yaml.YAMLError, ValueError) as error:
        raise Problem(
            f"The input `tools` is not valid YAML{_detail(error)}.", "Check indentation and quotes."
        ) from None
    return list(entries.values())


def _detail(error: Exception) -> str:
    if not isinstance(error, yaml.MarkedYAMLError) or not error.problem_mark:
        return ": it has a control character, or a value that does not fit its type"
    # A secret that starts with * or ! is taken for an alias or a tag, whose name the parser would quote.
    problem = re.sub(r"(alias|tag|handle) '.*", r"\1", str(error.problem))
    return f" at line {error.problem_mark.line + 1}: {problem}"


def _entry(node: yaml.Node) -> Entry:
    if not isinstance(node, yaml.MappingNode):
        raise _problem(node, "the entry is not a mapping.", _SHAPE)
    # Outside the schema all is read as text, so that a key such as 0123 reaches the tool as it was written.
    values = {name: value for name, value in yaml.BaseLoader("").construct_document(node).items() if value != ""}
    for key, value in node.value:
        if key.value == "params" and "params" in values:
            values["params"] = _Loader("").construct_document(value)
    try:
        entry = Entry.model_validate(values)
    except ValidationError as error:
        raise _problem(node, describe_faults(error), _SHAPE) from None
    if entry.run and not entry.description:
        raise _problem(node, f"`{entry.identifier}` has no `description`.", "Tell the agent what the tool is for.")
    if entry.params:
        _check_params(node, entry)
    return entry


def _check_params(node: yaml.Node, entry: Entry) -> None:
    from jsonschema import Draft202012Validator, SchemaError

    example = "Write it as in `{type: object, properties: {name: {type: string}}, required: [name]}`."
    if not entry.run:
        remedy = "Add `run`, or remove `params`: a Python tool's parameters come from its type hints."
        raise _problem(node, f"`{entry.identifier}` has `params` but no `run`.", remedy)
    if entry.params.get("type", "object" if "properties" in entry.params else None) != "object":
        raise _problem(node, f"`params` of `{entry.identifier}` is not the JSON Schema of an object.", example)
    try:
        Draft202012Validator.check_schema(entry.params)
    except SchemaError as error:
        cause = f"`params` of `{entry.identifier}` is not a valid JSON Schema at {error.json_path}: {error.message}."
        raise _problem(node, cause, example) from None


def _problem(node: yaml.Node, cause: str, remedy: str) -> Problem:
    return Problem(f"The input `tools` is wrong at line {node.start_mark.line + 1}: {cause}", remedy)
