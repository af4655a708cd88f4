"""Checks the inputs for plugins, and installs those with Claude Code itself, into a folder that ends with the run."""

import asyncio
import json
import re
from pathlib import Path
from typing import Any

from handbell.boot.pending_sdk import wait_for_sdk
from handbell.claude.project import PLUGIN_MANIFEST, Plugin
from handbell.domain.errors import Problem
from handbell.domain.inputs import Inputs
from handbell.domain.job import Job
from handbell.runner.processes import Processes

INSTALL_SECONDS = 180
_SHOWN_CHARACTERS = 1000
_COMPONENTS = ("commands", "skills", "agents", "hooks", "mcpServers", "lspServers", "outputStyles")
MAX_PLUGIN_CHARACTERS = 512
_PLUGIN = re.compile(r"[\w@][\w@./-]*", re.ASCII)
_TRAVERSAL = re.compile(r"\.\.|\./|/\.")
_MARKETPLACE = re.compile(
    r"""
      https://[^\s/]+/\S+                     # a git repository, or a marketplace.json
    | \w[\w.-]*/[\w.-]+ (?:[@\#]\S+)?         # owner/repo, perhaps at a ref
    | (?: \.\.?[/\\] | / | [A-Za-z]:[/\\] ).* # a path
    """,
    re.VERBOSE | re.ASCII,
)


async def install_plugins(
    inputs: Inputs, cli: Path, processes: Processes, job: Job, directory: Path
) -> tuple[Plugin, ...]:
    """The installed plugins, their dependencies included, each ready for `--plugin-dir`."""
    if not inputs.plugins:
        return ()
    await asyncio.to_thread(wait_for_sdk, job.environment)
    config = job.folder / "plugins"

    async def claude_plugin(*command: str, entry: str, source: str) -> None:
        argv = [str(cli), "plugin", *command, entry]
        remedy = "Check its name, and that the runner can reach its marketplace and `plugin_marketplaces` lists that."
        try:
            done = await processes.run(
                argv, cwd=directory, env={"CLAUDE_CONFIG_DIR": str(config)}, timeout=INSTALL_SECONDS
            )
        except TimeoutError:
            raise Problem(f"`{entry}` in `{source}` took over {INSTALL_SECONDS} seconds to install.", remedy) from None
        if done.code:
            said = (done.stderr or done.stdout).decode(errors="replace").strip()[-_SHOWN_CHARACTERS:]
            raise Problem(f"`{entry}` in `{source}` could not be installed. Claude Code said: {said}", remedy)

    for marketplace in inputs.plugin_marketplaces:
        await claude_plugin("marketplace", "add", entry=marketplace, source="plugin_marketplaces")
    for plugin in inputs.plugins:
        await claude_plugin("install", entry=plugin, source="plugins")
    installed = _load(config / "plugins/installed_plugins.json")["plugins"]
    return tuple(_self_contained(name, copies[0]) for name, copies in installed.items())


def _self_contained(identifier: str, installation: dict[str, Any]) -> Plugin:
    """`--plugin-dir` sees only the folder, so what the marketplace says about the plugin goes into its manifest."""
    plugin = Plugin(identifier.rpartition("@")[0], Path(installation["installPath"]))
    manifest = plugin.path / PLUGIN_MANIFEST
    declared = {key: value for key, value in installation.get("entryDeclarations", {}).items() if key in _COMPONENTS}
    own = _load(manifest) if manifest.is_file() else {}
    manifest.parent.mkdir(exist_ok=True)
    manifest.unlink(missing_ok=True)  # it could be a link to a file elsewhere
    manifest.write_text(json.dumps(declared | own | {"name": plugin.name}), encoding="utf-8")
    return plugin


def _load(path: Path) -> dict[str, Any]:
    document: dict[str, Any] = json.loads(path.read_text(encoding="utf-8-sig"))
    return document


def check_plugins(inputs: Inputs) -> None:
    for entry in inputs.plugin_marketplaces:
        if not _MARKETPLACE.fullmatch(entry):
            raise Problem(
                f"`{entry}` in `plugin_marketplaces` is not a marketplace.",
                "Give an `https://` URL, `owner/repo`, or a path that starts with `./`, `../` or `/`.",
            )
    for entry in inputs.plugins:
        if len(entry) > MAX_PLUGIN_CHARACTERS or not _PLUGIN.fullmatch(entry) or _TRAVERSAL.search(entry):
            raise Problem(
                f"`{entry[:MAX_PLUGIN_CHARACTERS]}` in `plugins` is not a plugin's name.",
                f"Write `name@marketplace`, in at most {MAX_PLUGIN_CHARACTERS} ASCII letters, digits and `@-_/.`.",
            )
