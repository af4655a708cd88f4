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
from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.domain.thread import PullRequest
from handbell.request import Request
from handbell.sandbox.processes import Processes
from handbell.tools.custom.load import load_custom_tools, read_folder
from handbell.tools.spec import Tool
from handbell.workspace.clone import Clone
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


async def read_configuration(job: Job, processes: Processes, request: Request, trusted: Trusted) -> Configuration:
    inputs, args, directory = request.inputs, request.args, request.directory

    def locate(path: str) -> Path:
        return trusted.locate(directory / path)

    def read(path: str) -> str:
        return locate(path).read_text(encoding="utf-8-sig")

    settings = load_settings([inputs.settings, *args.settings], read)
    marketplaces = tuple(str(locate(entry)) if _is_path(entry) else entry for entry in inputs.plugin_marketplaces)
    installed, custom_tools = await asyncio.gather(
        install_plugins(replace(inputs, plugin_marketplaces=marketplaces), request.claude, processes, job, job.folder),
        load_custom_tools(inputs.tools, _tool_files(request, trusted), processes, job, directory),
    )
    given = [locate(path) for path in args.passed("--plugin-dir")]
    plugins = [*installed, *(Plugin(path.name, path) for path in given if path.is_dir())]
    rest = tuple(word for word in args.rest if not word.startswith("--plugin-dir="))
    project = read_project(
        locate("."),
        root=trusted.locate(request.root or directory),
        user_folder=_user_folder(processes.env),
        plugins=plugins,
        sources=args.setting_sources,
        settings=settings,
    )
    if fault := next((fault for fault in project.faults if fault.stops), None):
        raise Problem(fault.cause, fault.remedy)
    return Configuration(
        trusted=trusted,
        args=replace(args.with_prompt_files(read), rest=rest),
        settings=settings,
        servers=load_servers(args.mcp_configs, read),
        project=project,
        plugin_folders=(*(plugin.path for plugin in installed), *given),
        custom_tools=custom_tools,
    )


async def read_trusted(
    job: Job, request: Request, clone: Clone | None, revisions: Revisions | None, pull: PullRequest | None
) -> Trusted:
    if not (clone and revisions and revisions.trusted):
        return Trusted(request.directory, request.directory)
    inputs, args = request.inputs, request.args
    named = [inputs.settings, *args.settings, *args.mcp_configs, args.system_prompt_file]
    named += [*args.append_system_prompt_files, *args.passed("--plugin-dir")]
    named += [*filter(_is_path, inputs.plugin_marketplaces), ".claude", ".mcp.json", TOOLS_FOLDER]
    paths = [request.directory / path for path in named if path and not path.lstrip().startswith("{")]
    # In agent mode the checkout may be of the base, from where the agent goes to the pull request by itself.
    theirs = [revisions.start, pull.head_sha] if pull and revisions.has_pull else [revisions.start]
    return await export_trusted(
        clone.checkout,
        revision=revisions.trusted,
        theirs=theirs,
        also=[*paths, clone.checkout.root / TOOLS_FOLDER],
        folder=job.folder / "trusted",
    )


def _user_folder(env: Mapping[str, str]) -> Path | None:
    if given := env.get("CLAUDE_CONFIG_DIR"):
        return Path(given)
    return Path(env["HOME"], ".claude") if env.get("HOME") else None


def _is_path(marketplace: str) -> bool:
    return marketplace.startswith(".") or Path(marketplace).is_absolute()


def _tool_files(request: Request, trusted: Trusted) -> dict[str, bytes]:
    """Those of the working directory, or else of the checkout around it."""
    places = () if request.is_base_action else (request.directory, request.root or request.directory)
    for folder in filter(Path.is_dir, (trusted.locate(place / TOOLS_FOLDER) for place in places)):
        return read_folder(folder)
    return {}
