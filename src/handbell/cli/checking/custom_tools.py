"""The custom tools of a step, as far as their source tells. `handbell tools` loads them for real."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from handbell.cli.checking.step_config import StepConfig, has_unknown, is_unknown
from handbell.cli.diagnostics import Diagnostic
from handbell.domain.errors import Problem

if TYPE_CHECKING:
    from handbell.tools.custom.declared import Entry

Function = ast.FunctionDef | ast.AsyncFunctionDef


def custom_tool_names(config: StepConfig) -> tuple[str, ...]:
    """The enabled tools. What is broken is added to the diagnostics."""
    entries = {entry.identifier: entry for entry in _entries(config)}
    before = len(config.diagnostics)
    functions: dict[str, Path] = {}
    for file, function in _functions(config):
        entry = entries.get(function.name)
        if function.name in functions or (entry and entry.run):
            fault = f"The tool `{function.name}` is defined twice.", "Rename one of the two."
            config.diagnostics.append(Diagnostic("error", "", *fault, file=file, line=function.lineno))
        elif not ast.get_docstring(function) and not (entry and (entry.description or not entry.enabled)):
            fault = f"The tool `{function.name}` has no docstring.", "Tell the agent there what it is for."
            config.diagnostics.append(Diagnostic("error", "", *fault, file=file, line=function.lineno))
        functions[function.name] = file
    all_were_read = len(config.diagnostics) == before
    for name, entry in entries.items():
        if all_were_read and not entry.run and name not in functions and not has_unknown(name):
            cause = f"`{name}` in `tools` has no `run`, and no function in .handbell/tools has that name."
            config.diagnostics.append(Diagnostic("error", "tools", cause, "Add `run`, or fix the name."))
    return tuple(name for name in {**functions, **entries} if name not in entries or entries[name].enabled)


def _entries(config: StepConfig) -> "list[Entry]":
    text = config.inputs.tools
    if not text or is_unknown(text):
        return []
    from handbell.tools.custom.declared import parse_tools_input  # pydantic is slow to load

    try:
        return parse_tools_input(text)
    except Problem as problem:
        # Where no text belongs, the word that replaces an unknown value is not the user's mistake.
        if not any(map(has_unknown, re.findall(r"\b(?:timeout|enabled|params): *\S+", text))):
            file, value = config.step.file, config.step.inputs["tools"]
            line = value.line + (_line(problem) if value.is_block else 0)
            config.diagnostics.append(_error(config, problem, file, line))
        return []


def _functions(config: StepConfig) -> Iterator[tuple[Path, Function]]:
    folder = (config.directory if (config.directory / ".handbell").is_dir() else config.root) / ".handbell"
    files = {f"tools/{path.name}": path.read_bytes() for path in folder.glob("tools/*.py") if path.is_file()}
    if not files:
        return
    from handbell.tools.custom.python_files import tool_files

    for name, source in sorted(files.items()):
        try:
            nodes = ast.parse(source).body if tool_files({name: source}) else []
        except Problem as problem:
            config.diagnostics.append(_error(config, problem, folder / name, _line(problem) or 1))
            continue
        for node in nodes:
            if isinstance(node, Function) and any(_is_tool(decorator) for decorator in node.decorator_list):
                yield folder / name, node


def _error(config: StepConfig, problem: Problem, file: Path, line: int) -> Diagnostic:
    return Diagnostic("error", "", config.shown(problem.cause), problem.remedy, file=file, line=line)


def _is_tool(decorator: ast.expr) -> bool:
    return bool(re.match(r"(\w+\.)?tool\b", ast.unparse(decorator)))


def _line(problem: Problem) -> int:
    found = re.search(r"line (\d+)", problem.cause)
    return int(found[1]) if found else 0
