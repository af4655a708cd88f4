"""The custom tools of a step, as far as their source tells. `handbell tools` loads them for real."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from handbell.cli.checking.step_config import StepConfig, has_unknown, is_unknown
from handbell.cli.diagnostics import Diagnostic, finding
from handbell.domain.errors import Problem

Function = ast.FunctionDef | ast.AsyncFunctionDef
_DECORATOR = re.compile(r"(\w+\.)?tool\b")


def custom_tool_names(config: StepConfig) -> tuple[str, ...]:
    """The enabled tools. What is broken is added to the diagnostics."""
    entries, faults = _entries(config), config.diagnostics
    before = len(faults)
    functions: dict[str, Path] = {}
    for file, function in _functions(config):
        entry = entries.get(function.name)
        if function.name in functions or (entry and entry.run):
            faults.append(finding("tool_defined_twice", name=function.name).at(file, function.lineno))
        elif not ast.get_docstring(function) and not (entry and (entry.description or not entry.enabled)):
            faults.append(finding("tool_without_docstring", name=function.name).at(file, function.lineno))
        functions[function.name] = file
    if len(faults) == before:  # else the function may be in a file that could not be read
        lacking = (name for name, entry in entries.items() if not (entry.run or name in functions or has_unknown(name)))
        faults += (finding("tool_without_code", name=name) for name in lacking)
    return tuple(name for name in functions | entries if name not in entries or entries[name].enabled)


def _entries(config: StepConfig) -> dict[str, Any]:
    """Those of the `tools` input, by name."""
    text = config.inputs.tools
    if not text or is_unknown(text):
        return {}
    from handbell.tools.custom.declared import parse_tools_input  # pydantic is slow to load

    try:
        return {entry.identifier: entry for entry in parse_tools_input(text)}
    except Problem as problem:
        # Where no text belongs, the word that replaces an unknown value is not the user's mistake.
        if not any(map(has_unknown, re.findall(r"\b(?:timeout|enabled|params): *\S+", text))):
            value = config.step.inputs["tools"]
            _report(config, problem, config.step.file, value.line + (_line(problem) if value.is_block else 0))
        return {}


def _functions(config: StepConfig) -> Iterator[tuple[Path, Function]]:
    folder = (config.directory if (config.directory / ".handbell").is_dir() else config.step.root) / ".handbell"
    for file in sorted(filter(Path.is_file, folder.glob("tools/*.py"))):
        from handbell.tools.custom.python_files import tool_files

        source = file.read_bytes()
        try:
            for node in ast.parse(source).body if tool_files({f"tools/{file.name}": source}) else ():
                if isinstance(node, Function) and any(_DECORATOR.match(ast.unparse(d)) for d in node.decorator_list):
                    yield file, node
        except Problem as problem:
            _report(config, problem, file, _line(problem) or 1)


def _report(config: StepConfig, problem: Problem, file: Path, line: int) -> None:
    config.diagnostics.append(Diagnostic(config.shown(problem.cause), problem.remedy, "error").at(file, line))


def _line(problem: Problem) -> int:
    found = re.search(r"line (\d+)", problem.cause)
    return int(found[1]) if found else 0
