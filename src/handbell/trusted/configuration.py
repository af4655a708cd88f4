"""Reads all that configures the agent, from the trusted revision."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from handbell.checkout.clone import Clone
from handbell.checkout.revisions import Revisions
from handbell.claude.args import ClaudeArgs
from handbell.claude.project import LOCAL_SETTINGS, Configs, Plugin, Project, load_servers, read_project
from handbell.claude.settings import CAPS_VARIABLE, grants_beyond, load_settings, merge, parse_caps
from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.domain.thread import PullRequest
from handbell.events.request import Request
from handbell.runner.processes import Processes
from handbell.trusted.plugins import install_plugins
from handbell.trusted.revision import Trusted, export_trusted

TOOLS_FOLDER = ".handbell"
_NO_SUBMODULE = "it needs a submodule at the base branch's commit, and another is checked out"


@dataclass(frozen=True, kw_only=True)
class Configuration:
    trusted: Trusted
    args: ClaudeArgs  # with the text of the files that they name, and the trusted instructions
    settings: Mapping[str, Any] = field(repr=False)
    servers: Configs = field(repr=False)
    project: Project
    plugin_folders: tuple[Path, ...]

    @property
    def all_settings(self) -> Mapping[str, Any]:
        """The workflow's, over the repository's."""
        return merge(self.project.settings, self.settings)

    def script_caps(self, job: Job) -> Mapping[str, int]:
        return parse_caps(str(self.all_settings.get("env", {}).get(CAPS_VARIABLE, job.variable(CAPS_VARIABLE))))

    @property
    def warnings(self) -> list[str]:
        return [
            *(f"{fault.cause} {fault.remedy}" for fault in self.project.faults),
            *(f"`{path}` is left out of this run: {_NO_SUBMODULE}." for path in self.trusted.left_out),
        ]


async def read_configuration(job: Job, processes: Processes, request: Request, trusted: Trusted) -> Configuration:
    inputs, args, directory = request.inputs, request.args, request.directory

    def locate(path: str) -> Path:
        return trusted.locate(directory / path)

    def read(path: str) -> str:
        return locate(path).read_text(encoding="utf-8-sig")

    settings = load_settings([inputs.settings, *args.settings], read)
    marketplaces = tuple(str(locate(entry)) if _is_path(entry) else entry for entry in inputs.plugin_marketplaces)
    with_paths = replace(inputs, plugin_marketplaces=marketplaces)
    installed = await install_plugins(with_paths, request.claude, processes, job, job.folder)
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
    granting = [file for file in project.files if not file.is_users and grants_beyond(file.values, settings)]
    if granting:
        trusted = trusted.without_grants_of(granting, folder_is_trusted=_trusts_a_folder(processes.env))
    unwanted = merge(project.settings, settings).get("claudeMdExcludes", ())
    note = trusted.note(unwanted, overflow=job.downloads / "instructions.md")
    return Configuration(
        trusted=trusted,
        args=replace(args.with_prompt_files(read), rest=rest).with_note(note),
        settings=merge(settings, {"claudeMdExcludes": trusted.exclusions}),
        servers=load_servers(args.mcp_configs, read),
        project=replace(project, has_skills=project.has_skills or trusted.may_have_skills),
        plugin_folders=(*(plugin.path for plugin in installed), *given),
    )


async def read_trusted(
    job: Job,
    request: Request,
    clone: Clone | None,
    revisions: Revisions | None,
    pull: PullRequest | None,
    commands: Collection[str],
) -> Trusted:
    if not clone:
        return Trusted(request.directory, request.directory)
    checkout = clone.checkout
    if not (revisions and revisions.trusted):
        tracked = await checkout.git.paths("ls-files", "*.claude", "*.claude/*", env={"GIT_LITERAL_PATHSPECS": "0"})
        return Trusted(checkout.root, checkout.root, frozenset(tracked))
    inputs, args = request.inputs, request.args
    named = [inputs.settings, *args.settings, *args.mcp_configs, *args.passed("--plugin-dir")]
    named += [path for _, path in args.prompt_files]
    named += [*filter(_is_path, inputs.plugin_marketplaces), ".claude", ".mcp.json", TOOLS_FOLDER]
    paths = [request.directory / path for path in named if path and not path.lstrip().startswith("{")]
    # In agent mode the checkout may be of the base, from where the agent goes to the pull request by itself.
    theirs = [revisions.start, pull.head_sha] if pull and revisions.has_pull else [revisions.start]
    reads_none = args.passed("--bare", "--safe-mode") or job.variable("CLAUDE_CODE_DISABLE_CLAUDE_MDS") in ("1", "true")
    trusted = await export_trusted(
        checkout,
        revision=revisions.trusted,
        theirs=theirs,
        also=[*paths, checkout.root / TOOLS_FOLDER, checkout.root / LOCAL_SETTINGS],
        folder=job.folder / "trusted",
        directory=request.directory,
        sources=() if reads_none else args.setting_sources,
        commands=commands,
    )
    for path in trusted.left_out:
        if (request.directory / ".claude/settings.json").is_relative_to(trusted.root / path):
            raise Problem(
                f"The deny rules in `{path}` cannot be read: {_NO_SUBMODULE}.",
                "Check out the base branch, or leave that submodule out of the checkout.",
            )
    return trusted


def _user_folder(env: Mapping[str, str]) -> Path | None:
    if given := env.get("CLAUDE_CONFIG_DIR"):
        return Path(given)
    return Path(env["HOME"], ".claude") if env.get("HOME") else None


def _trusts_a_folder(env: Mapping[str, str]) -> bool:
    """Whether someone on this runner has accepted Claude Code's trust dialog, perhaps for the workspace."""
    record = Path(env.get("CLAUDE_CONFIG_DIR") or env.get("HOME", ""), ".claude.json")
    return record.is_file() and bool(re.search(rb'"hasTrustDialogAccepted"\s*:\s*true', record.read_bytes()))


def _is_path(marketplace: str) -> bool:
    return marketplace.startswith(".") or Path(marketplace).is_absolute()
