"""`handbell tools`: lists the custom tools of the working tree, or calls one as the agent would."""

import json
import os
import re
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from handbell.cli.console import err, out
from handbell.domain.errors import Problem
from handbell.tools.spec import Tool, ToolError

_EXPRESSION = re.compile(r"\$\{\{\s*(.*?)\s*\}\}", re.DOTALL)
_VARIABLE = re.compile(r"(?:secrets|vars|env)\.(\w+)")


def command(
    name: Annotated[str, typer.Argument(help="The tool to call. Without it, all are listed.", show_default=False)] = "",
    arguments: Annotated[list[str] | None, typer.Argument(help="NAME=VALUE pairs, or one JSON object.")] = None,
    workflow: Annotated[
        Path | None,
        typer.Option(
            "--workflow", "-w", exists=True, dir_okay=False, help="Also use the `tools` input of this workflow."
        ),
    ] = None,
    job: Annotated[
        str, typer.Option(help="Which job of the workflow, if several have tools.", show_default=False)
    ] = "",
    as_json: Annotated[bool, typer.Option("--json", help="Print the list as JSON.")] = False,
) -> None:
    """List the custom tools with their schemas, or call one.

    Tools are read from .handbell/ as it is on disk, and run on this machine. In a workflow, ${{ secrets.NAME }},
    ${{ vars.NAME }} and ${{ env.NAME }} take the value of your variable NAME. Exits with 1 if the call fails.
    """
    import asyncio

    from handbell.sandbox.processes import Processes
    from handbell.tools.custom import load_tools
    from handbell.tools.declared import parse_tools_input
    from handbell.tools.launcher import Launcher

    entries = parse_tools_input(_tools_input(workflow, job) if workflow else "")
    here = Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    with tempfile.TemporaryDirectory(prefix="handbell-") as folder:
        launcher = Launcher(_read_files(root / ".handbell"), Processes(os.environ), Path(folder), root)
        tools = asyncio.run(load_tools(entries, launcher))
        if name:
            asyncio.run(_call(_find(tools, name), arguments or []))
        else:
            _list(tools, as_json)


def _list(tools: list[Tool], as_json: bool) -> None:
    if as_json:
        out.print_json(data=[{"name": t.name, "description": t.description, "schema": t.schema} for t in tools])
        return
    if not tools:
        err.print("No custom tools. Write one in .handbell/tools/, or name a workflow with --workflow.")
    for tool in tools:
        out.print(f"mcp__custom__{tool.name}", style="bold")
        out.print(tool.description)
        out.print_json(data=tool.schema)
        out.print()


def _find(tools: list[Tool], name: str) -> Tool:
    for tool in tools:
        if name in (tool.name, f"mcp__custom__{tool.name}"):
            return tool
    known = ", ".join(f"`{tool.name}`" for tool in tools) or "none"
    raise Problem(f"There is no tool `{name}` (found: {known}).", "The tools of a `tools` input need --workflow.")


async def _call(tool: Tool, words: list[str]) -> None:
    try:
        out.print(await tool.call(_arguments(tool, words)), soft_wrap=True)
    except ToolError as error:
        err.print(str(error), style="red", soft_wrap=True)
        raise typer.Exit(1) from None


def _arguments(tool: Tool, words: list[str]) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for word in words:
        name, equals, text = word.partition("=")
        try:
            if word.lstrip().startswith("{"):
                arguments |= json.loads(word)
            elif equals:
                arguments[name] = _value(text, tool.schema["properties"].get(name))
            else:
                raise Problem(f"The argument `{word}` has no name.", "Write it as NAME=VALUE.")
        except ValueError as error:
            raise Problem(f"The argument `{word}` is not valid JSON: {error}.", "Check its quotes.") from None
    return arguments


def _value(text: str, shape: object) -> object:
    """Text stays text wherever the parameter takes text; otherwise it is read as JSON."""
    options = shape.get("anyOf", [shape]) if isinstance(shape, dict) else [{}]
    return text if any("string" in option.get("type", "string") for option in options) else json.loads(text)


def _read_files(folder: Path) -> dict[str, bytes]:
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def _tools_input(workflow: Path, job: str) -> str:
    import yaml

    try:
        jobs = yaml.safe_load(workflow.read_bytes())["jobs"]
        found = {
            name: text
            for name, spec in jobs.items()
            for step in spec.get("steps", ())
            if (text := (step.get("with") or {}).get("tools")) and job in ("", name)
        }
    except (yaml.YAMLError, LookupError, TypeError, AttributeError):
        raise Problem(f"{workflow} is not a valid workflow.", "Run `handbell check` on it.") from None
    if len(found) > 1:
        raise Problem(f"Several jobs of {workflow} have tools: {', '.join(found)}.", "Choose one with --job.")
    text = next(iter(found.values()), None)
    if not isinstance(text, str):
        raise Problem(f"{workflow} has no such step with a `tools` input.", "Write the input as text: `tools: |`.")
    return _EXPRESSION.sub(_expand, text)


def _expand(expression: re.Match[str]) -> str:
    variable = _VARIABLE.fullmatch(expression[1])
    if variable and variable[1] in os.environ:
        return os.environ[variable[1]]
    err.print(f"warning: {expression[0]} has no value here, so it is empty.", style="yellow", soft_wrap=True)
    return ""
