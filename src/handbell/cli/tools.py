"""`handbell tools`: lists the custom tools of the working tree, or calls one as the agent would."""

import json
import os
import tempfile
from pathlib import Path
from typing import Annotated, Any

import typer

from handbell.cli.console import err, out
from handbell.domain.errors import Problem
from handbell.domain.tool import Tool, ToolError


def command(
    name: Annotated[str, typer.Argument(metavar="TOOL", hidden=True)] = "",
    arguments: Annotated[list[str] | None, typer.Argument(metavar="NAME=VALUE", hidden=True)] = None,
    workflow: Annotated[
        Path | None,
        typer.Option("--workflow", "-w", metavar="FILE", help="Also use the `tools` input of this workflow."),
    ] = None,
    job: Annotated[str, typer.Option(metavar="ID", help="Which job of the workflow, if several have tools.")] = "",
    as_json: Annotated[bool, typer.Option("--json", help="Print the list as JSON.")] = False,
) -> None:
    """List the custom tools with their schemas, or call one.

    With TOOL, calls it with the NAME=VALUE pairs or one JSON object, and exits with 1 if the call fails.

    Tools are read from .handbell/ as it is on disk, and run on this machine. In a workflow, `secrets.NAME` and
    `vars.NAME` take the value of your environment variable NAME.
    """
    import asyncio

    from handbell.cli.workflows import repository_root
    from handbell.runner.processes import Processes
    from handbell.tools.custom.declared import parse_tools_input
    from handbell.tools.custom.launcher import Launcher
    from handbell.tools.custom.load import load_tools, read_folder

    root = repository_root(Path.cwd())
    entries = parse_tools_input(_tools_input(workflow, root, job) if workflow else "")
    with tempfile.TemporaryDirectory(prefix="handbell-") as folder:
        launcher = Launcher(read_folder(root / ".handbell"), Processes(dict(os.environ)), Path(folder), root)
        tools = asyncio.run(load_tools(entries, launcher))(launcher.processes)
        if name:
            asyncio.run(_call(tools, name, arguments or []))
        else:
            _list(tools, as_json)


def _list(tools: list[Tool], as_json: bool) -> None:
    if as_json:
        out.print_json(data=[{"name": t.name, "description": t.description, "schema": t.schema} for t in tools])
        return
    if not tools:
        err.say("No custom tools. Write one in .handbell/tools/, or name a workflow with --workflow.")
    for tool in tools:
        out.print(f"mcp__custom__{tool.name}", style="bold")
        out.print(tool.description)
        out.print_json(data=tool.schema)
        out.print()


async def _call(tools: list[Tool], name: str, words: list[str]) -> None:
    tool = next((tool for tool in tools if name in (tool.name, f"mcp__custom__{tool.name}")), None)
    if not tool:
        known = ", ".join(f"`{tool.name}`" for tool in tools) or "none"
        raise Problem(f"There is no tool `{name}` (found: {known}).", "The tools of a `tools` input need --workflow.")
    try:
        out.print(await tool.call(_arguments(tool, words)), soft_wrap=True)
    except ToolError as error:
        err.say(str(error), "red")
        raise typer.Exit(1) from None


def _arguments(tool: Tool, words: list[str]) -> dict[str, Any]:
    arguments: dict[str, Any] = {}
    for word in words:
        name, equals, text = word.partition("=")
        try:
            if word.lstrip().startswith("{"):
                arguments |= json.loads(word)
            elif equals:
                arguments[name] = text if _takes_text(tool.schema.get("properties", {}).get(name)) else json.loads(text)
            else:
                raise Problem(f"The argument `{word}` has no name.", "Write it as NAME=VALUE.")
        except ValueError as error:
            raise Problem(f"The argument `{word}` is not valid JSON: {error}.", "Check its quotes.") from None
    return arguments


def _takes_text(shape: object) -> bool:
    options = shape.get("anyOf", [shape]) if isinstance(shape, dict) else [{}]
    return any("string" in option.get("type", "string") for option in options)


def _tools_input(workflow: Path, root: Path, job: str) -> str:
    from handbell.cli.expressions import substitute_or_unset
    from handbell.cli.workflows import read_steps

    steps = [step for step in read_steps(workflow, root) if "tools" in step.inputs and job in ("", step.job)]
    if not steps:
        cause = f"{f'The job `{job}` of ' if job else ''}{workflow} has no handbell step with a `tools` input."
        raise Problem(cause, "Without --workflow, Python tools are used.")
    if len(jobs := {step.job: None for step in steps}) > 1:
        raise Problem(f"Several jobs of {workflow} have tools: {', '.join(jobs)}.", "Choose one with --job.")
    context = steps[0].with_env({"secrets": dict(os.environ), "vars": dict(os.environ)})
    text, unknown = substitute_or_unset(steps[0].inputs["tools"].text, context)
    for expression in unknown:
        err.say(f"warning: Taken as unset here: {expression}", "yellow")
    return text
