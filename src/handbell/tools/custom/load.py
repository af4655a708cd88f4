"""The user's own tools: Python functions and commands, with the settings that the `tools` input gives them."""

import asyncio
import json
import re
import shlex
import shutil
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from jsonschema import Draft202012Validator
from referencing import Registry
from referencing.exceptions import Unresolvable

from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.domain.tool import Tool, ToolError
from handbell.runner.processes import Processes
from handbell.secrets.guessing import tool_credentials, tool_values
from handbell.secrets.store import Secrets
from handbell.tools.custom.declared import Entry, parse_tools_input
from handbell.tools.custom.launcher import EXCERPT, Launcher, within_limit
from handbell.tools.custom.python_files import PythonTool, read_tools, tool_files

ARGUMENT_LIMIT = 120_000  # bytes; Linux starts no program that has a variable of more than 128 KiB

# Takes the variables and the command from standard input, each up to a NUL, and leaves the arguments' JSON there.
_READ_AND_RUN = 'IFS= read -rd "" _variables; IFS= read -rd "" _command; eval "$_variables"; eval "$_command"'


async def load_custom_tools(
    yaml_text: str, files: Mapping[str, bytes], processes: Processes, job: Job, cwd: Path, secrets: Secrets
) -> Callable[[Processes], list[Tool]]:
    """`files` is `.handbell/` at the trusted revision. Any broken definition is a Problem now, not a failure later."""
    entries = parse_tools_input(yaml_text)
    env = [variable for entry in entries for variable in entry.env.items()]
    secrets.add_from_tools(tool_values(env, job.environment), tool_credentials(env, job.environment))
    return await load_tools(entries, Launcher(files, processes, job.folder, cwd, secrets.redact))


async def load_tools(entries: list[Entry], launcher: Launcher) -> Callable[[Processes], list[Tool]]:
    """The result makes the tools for a launcher, since a run confines them only after it has read them."""
    functions = await _python_tools(entries, launcher)
    for entry in entries:
        _check(entry, functions)
    settings = {name: Entry(identifier=name) for name in functions} | {entry.identifier: entry for entry in entries}

    def run_by(processes: Processes) -> list[Tool]:
        own = replace(launcher, processes=processes)
        return [
            _command_tool(entry, own) if entry.run else functions[name].configured(entry, own)
            for name, entry in settings.items()
            if entry.enabled
        ]

    return run_by


def read_folder(folder: Path) -> dict[str, bytes]:
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


async def _python_tools(entries: list[Entry], launcher: Launcher) -> dict[str, PythonTool]:
    reads = (read_tools(path, entries, launcher) for path in tool_files(launcher.files))
    tools: dict[str, PythonTool] = {}
    # All are awaited, so that no child outlives a failure and the failure reported is always the same one.
    for found in await asyncio.gather(*reads, return_exceptions=True):
        if isinstance(found, BaseException):
            raise found
        for tool in found:
            if (first := tools.setdefault(tool.name, tool)) is not tool:
                raise Problem(f"{tool.place}: `{tool.name}` is also defined in {first.place}.", "Rename one of them.")
    return tools


def _check(entry: Entry, functions: Mapping[str, PythonTool]) -> None:
    name = entry.identifier
    if entry.run and name in functions:
        raise Problem(
            f"The input `tools` gives `{name}` a `run`, but it is also defined in {functions[name].place}.",
            "Rename one of them, or remove `run` to configure the Python tool.",
        )
    if not entry.run and name not in functions:
        known = ", ".join(f"`{other}`" for other in functions) or "none"
        raise Problem(
            f"The input `tools` has `{name}` without `run`, and no Python tool has that name (found: {known}).",
            "Add `run`, or correct the name. A tool that a pull request adds counts only once it is merged.",
        )


def _command_tool(entry: Entry, launcher: Launcher) -> Tool:
    bash = shutil.which("bash", path=launcher.processes.env.get("PATH"))
    if not bash:
        raise Problem(f"The tool `{entry.identifier}` needs bash, which is not on PATH.", "Install it.")
    argv = [bash, "--noprofile", "--norc", "-e", "-o", "pipefail", "-c", _READ_AND_RUN, entry.identifier]
    schema: dict[str, Any] = {"type": "object", "properties": {}} | entry.params
    validator = Draft202012Validator(schema, registry=Registry())  # an empty registry: no `$ref` is downloaded
    defaults = {
        name: shape["default"]
        for name, shape in schema["properties"].items()
        if isinstance(shape, dict) and "default" in shape
    }

    async def call(arguments: dict[str, Any]) -> str:
        try:
            faults = [f"`{each.json_path}`: {each.message[-EXCERPT:]}." for each in validator.iter_errors(arguments)]
        except Unresolvable as error:
            raise ToolError(f"The tool cannot be used: its `params` refer to {error.ref}, which they lack.") from None
        if faults:
            raise ToolError(f"Invalid arguments. {' '.join(faults)}")
        arguments = defaults | arguments
        variables = dict(_variable(name, value) for name, value in arguments.items()) | entry.env
        exports = "\n".join(f"export {name}={shlex.quote(value)}" for name, value in variables.items())
        stdin = f"{exports}\0{entry.run}\0{json.dumps(arguments, ensure_ascii=False)}\n"
        output = await launcher.run(argv, stdin.encode(errors="replace"), entry.timeout)
        return within_limit(output.rstrip("\r\n")) or "Done."

    return Tool(entry.identifier, entry.description.strip(), schema, call)


def _variable(name: str, value: object) -> tuple[str, str]:
    value = "" if value is None else value
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if "\0" in text or len(text.encode(errors="replace")) > ARGUMENT_LIMIT:
        raise ToolError(f"Invalid arguments. `{name}` must be under {ARGUMENT_LIMIT:,} bytes and hold no NUL.")
    return f"INPUT_{re.sub('[^A-Z0-9]', '_', name.upper())}", text
