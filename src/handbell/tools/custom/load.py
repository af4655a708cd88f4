"""The user's own tools: Python functions and commands, with the settings that the `tools` input gives them."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.domain.tool import Tool
from handbell.runner.processes import Processes
from handbell.secrets.guessing import tool_credentials, tool_values
from handbell.secrets.store import Secrets
from handbell.tools.custom.declared import Entry, parse_tools_input
from handbell.tools.custom.launcher import Launcher
from handbell.tools.custom.python_files import PythonTool, read_tools, tool_files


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
    from handbell.tools.custom.command import command_tool  # JSON Schema is slow to load

    functions = await _python_tools(entries, launcher)
    for entry in entries:
        _check(entry, functions)
    settings = {name: Entry(identifier=name) for name in functions} | {entry.identifier: entry for entry in entries}

    def run_by(processes: Processes) -> list[Tool]:
        own = replace(launcher, processes=processes)
        return [
            command_tool(entry, own) if entry.run else functions[name].configured(entry, own)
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
