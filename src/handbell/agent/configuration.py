"""Reads all that configures the agent, from the trusted revision."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from handbell.agent.plugins import install_plugins
from handbell.claude.args import ClaudeArgs
from handbell.claude.project import Plugin, Project, read_project
from handbell.claude.servers import Configs, load_servers
from handbell.claude.settings import load_settings
from handbell.stages.state import Request, Run
from handbell.tools.custom.load import load_custom_tools, read_folder
from handbell.tools.spec import Tool
from handbell.workspace.checkout import Checkout
from handbell.workspace.revisions import Revisions
from handbell.workspace.trusted import Trusted, export_trusted

TOOLS_FOLDER = ".handbell"


@dataclass(frozen=True, kw_only=True)
class Configuration:
    trusted: Trusted
    args: ClaudeArgs  # with the text of the files that they name
    settings: Mapping[str, Any] = field(repr=False)
    servers: Configs = field(repr=False)
    project: Project
    plugin_folders: tuple[Path, ...]
    custom_tools: Sequence[Tool]


async def read_configuration(
    run: Run, request: Request, checkout: Checkout | None, revisions: Revisions | None
) -> Configuration:
    inputs, args, directory = request.inputs, request.args, request.directory
    trusted = await _trusted(run, request, checkout, revisions)

    def locate(path: str) -> Path:
        return trusted.locate(directory / path)

    def read(path: str) -> str:
        return locate(path).read_text(encoding="utf-8-sig")

    settings = load_settings([inputs.settings, *args.settings], read)
    marketplaces = tuple(str(locate(entry)) if _is_path(entry) else entry for entry in inputs.plugin_marketplaces)
    installed, custom_tools = await asyncio.gather(
        install_plugins(
            replace(inputs, plugin_marketplaces=marketplaces), request.claude, run.processes, run.job, run.job.folder
        ),
        load_custom_tools(inputs.tools, _tool_files(request, trusted), run.processes, run.job, directory),
    )
    given = [locate(path) for path in args.passed("--plugin-dir")]
    home = run.processes.env.get("HOME")
    plugins = [*installed, *(Plugin(path.name, path) for path in given if path.is_dir())]
    rest = tuple(word for word in args.rest if not word.startswith("--plugin-dir="))
    return Configuration(
        trusted=trusted,
        args=replace(args.with_prompt_files(read), rest=rest),
        settings=settings,
        servers=load_servers(args.mcp_configs, read),
        project=read_project(
            locate("."), home=Path(home) if home else None, plugins=plugins, sources=args.setting_sources
        ),
        plugin_folders=(*(plugin.path for plugin in installed), *given),
        custom_tools=custom_tools,
    )


async def _trusted(run: Run, request: Request, checkout: Checkout | None, revisions: Revisions | None) -> Trusted:
    if not (checkout and revisions and revisions.trusted):
        return Trusted(request.directory, request.directory)
    inputs, args = request.inputs, request.args
    named = [inputs.settings, *args.settings, *args.mcp_configs, args.system_prompt_file]
    named += [*args.append_system_prompt_files, *args.passed("--plugin-dir")]
    named += [*filter(_is_path, inputs.plugin_marketplaces), ".claude", ".mcp.json", TOOLS_FOLDER]
    paths = [request.directory / path for path in named if path and not path.lstrip().startswith("{")]
    # In agent mode the checkout may be of the base, from where the agent goes to the pull request by itself.
    subject, thread = request.event.subject, request.thread
    pull = subject and thread and revisions.has_pull and (subject.pull or thread.result().pull)
    return await export_trusted(
        checkout,
        revision=revisions.trusted,
        theirs=[revisions.start, pull.head_sha] if pull else [revisions.start],
        also=[*paths, checkout.root / TOOLS_FOLDER],
        folder=run.job.folder / "trusted",
    )


def _is_path(marketplace: str) -> bool:
    return marketplace.startswith(".") or Path(marketplace).is_absolute()


def _tool_files(request: Request, trusted: Trusted) -> dict[str, bytes]:
    """Those of the working directory, or else of the checkout around it."""
    places = () if request.is_base_action else (request.directory, request.root or request.directory)
    for folder in filter(Path.is_dir, (trusted.locate(place / TOOLS_FOLDER) for place in places)):
        return read_folder(folder)
    return {}
