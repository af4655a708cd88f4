"""What the workflow's MCP servers, the trusted repository, the runner's home and the plugins bring to a session."""

import json
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

from handbell.claude.args import SETTING_SOURCES
from handbell.claude.settings import FileFault, Read, SettingsFile, load_object, merge, parse_object, read_settings_file
from handbell.domain.errors import Problem
from handbell.domain.policy import Server
from handbell.domain.rules import split_rules

Configs = dict[str, dict[str, Any]]
_VARIABLE = re.compile(r"\$\{(\w+)(?::-[^}]*)?\}")
LOCAL_SETTINGS = ".claude/settings.local.json"
PLUGIN_MANIFEST = ".claude-plugin/plugin.json"
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)---", re.DOTALL)


def load_servers(mcp_configs: Sequence[str], read: Read) -> Configs:
    """Merges every `--mcp-config`, inline or a file, by server name. The later one wins."""
    servers: Configs = {}
    for source in mcp_configs:
        servers |= servers_in(load_object(source, read, "`--mcp-config`"), "`--mcp-config`")
    return servers


def servers_in(document: Mapping[str, Any], origin: str) -> Configs:
    servers = document.get("mcpServers", document)
    if not isinstance(servers, dict):
        raise Problem(f"`mcpServers` in {origin} is not an object.", "Map each server's name to its configuration.")
    for name, config in servers.items():
        if not isinstance(config, dict) or not config.keys() & {"command", "url"}:
            raise Problem(
                f"The MCP server `{name}` in {origin} has neither a `command` nor a `url`.",
                'Write it as `{"mcpServers": {"name": {"command": "…"}}}`.',
            )
    return servers


def variables(servers: Iterable[Server]) -> set[str]:
    """The names that the servers' configurations refer to as `${NAME}` or `${NAME:-default}`."""
    return {name for server in servers for name in _VARIABLE.findall(json.dumps(dict(server.config or {})))}


def expand(config: Any, environment: Mapping[str, str]) -> Any:
    """Fills in the variables that `environment` has. The others, and their defaults, are left to Claude Code."""
    if isinstance(config, Mapping):
        return {key: expand(value, environment) for key, value in config.items()}
    if isinstance(config, list):
        return [expand(item, environment) for item in config]
    if isinstance(config, str):
        return _VARIABLE.sub(lambda found: environment.get(found[1], found[0]), config)
    return config


@dataclass(frozen=True)
class Plugin:
    name: str
    path: Path


@dataclass(frozen=True)
class Command:
    """A slash command or a skill, with its `allowed-tools`."""

    name: str
    rules: tuple[str, ...] = ()
    is_skill: bool = False

    @property
    def label(self) -> str:
        return f"the skill {self.name}" if self.is_skill else f"the command /{self.name}"

    def answers_to(self, name: str) -> bool:
        return f":{self.name}".endswith(f":{name.removeprefix('/')}")


@dataclass(frozen=True, kw_only=True)
class Project:
    files: tuple[SettingsFile, ...] = ()  # a later one outranks an earlier one
    servers: Configs = field(default_factory=dict, repr=False)  # from .mcp.json
    plugin_servers: Configs = field(default_factory=dict, repr=False)
    commands: tuple[Command, ...] = ()
    has_skills: bool = False  # true in doubt, since offering `Skill` needlessly does no harm
    has_agents: bool = False
    has_plugins: bool = False  # from the workflow
    faults: tuple[FileFault, ...] = ()

    @property
    def settings(self) -> dict[str, Any]:
        """Merged, and without `permissions`, whose effect depends on the file."""
        merged: dict[str, Any] = reduce(merge, (file.values for file in self.files), {})
        merged.pop("permissions", None)
        return merged


def read_project(
    directory: Path,
    *,
    user_folder: Path | None = None,
    plugins: Sequence[Plugin] = (),
    sources: Collection[str] = SETTING_SOURCES,
    settings: Mapping[str, Any] | None = None,
    root: Path | None = None,
) -> Project:
    """Reads what Claude Code would load when started in `directory`, with the workflow's `plugins` and `settings`.

    `user_folder` is `~/.claude`. Commands, skills and agents are also found above a package, as far as `root`, which
    by default is that of its repository.
    """
    above = [directory, *directory.parents]
    root = root or next((folder for folder in above if (folder / ".git").exists()), directory)
    folders = [user_folder] if user_folder and "user" in sources else []
    folders += [folder / ".claude" for folder in above if folder.is_relative_to(root) and "project" in sources]
    files = tuple(_settings_files(directory, root, user_folder, sources))
    documents = _Documents(root)
    switches = merge(Project(files=files).settings, settings or {}).get("enabledPlugins", {})
    enabled = [name for name, is_on in switches.items() if is_on]

    commands = [each for at in folders for each in (*_commands_at(at / "commands"), *_skills_at(at / "skills"))]
    plugin_servers: Configs = {}
    for plugin in (*_installed(enabled, user_folder, documents), *plugins):
        manifest = documents.load(plugin.path / PLUGIN_MANIFEST)
        commands += _plugin_commands(plugin, manifest)
        plugin_servers |= _plugin_servers(plugin, manifest, documents, directory)
    servers = documents.load(directory / ".mcp.json", servers_in) if "project" in sources else {}
    return Project(
        files=files,
        servers=servers,
        plugin_servers=plugin_servers,
        commands=tuple(commands),
        has_skills=bool(enabled) or any(os.path.lexists(folder / "skills") for folder in folders),
        has_agents=bool(enabled) or any(any(folder.glob("agents/**/*.md")) for folder in folders),
        has_plugins=bool(plugins),
        faults=(*(file.fault for file in files if file.fault), *documents.faults),
    )


def _settings_files(
    directory: Path, root: Path, user_folder: Path | None, sources: Collection[str]
) -> Iterator[SettingsFile]:
    if user_folder and "user" in sources and (user_folder / "settings.json").is_file():
        yield read_settings_file(user_folder / "settings.json", "~/.claude/settings.json", is_users=True)
    paths = [directory / ".claude/settings.json"] if "project" in sources else []
    paths += [folder / LOCAL_SETTINGS for folder in (directory, root) if "local" in sources]
    for path in filter(Path.is_file, dict.fromkeys(paths)):
        yield read_settings_file(path, path.relative_to(root).as_posix())


class _Documents:
    """Reads JSON files. A broken one counts as empty, and is noted."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.faults: list[FileFault] = []

    def load(
        self, path: Path, interpret: Callable[[dict[str, Any], str], dict[str, Any]] = lambda document, _: document
    ) -> dict[str, Any]:
        if not path.is_file():
            return {}
        origin = f"`{path.as_posix().removeprefix(f'{self._root.as_posix()}/')}`"
        try:
            return interpret(parse_object(_text(path), origin), origin)
        except Problem as problem:
            self.faults.append(FileFault(path, 1, f"{problem.cause} The file is ignored.", problem.remedy))
            return {}


def _installed(names: Sequence[str], user_folder: Path | None, documents: _Documents) -> Iterator[Plugin]:
    """Those of the named plugins that an earlier step, or the runner's owner, has installed."""
    record = documents.load(user_folder / "plugins/installed_plugins.json") if names and user_folder else {}
    for name in names:
        match record.get("plugins", {}).get(name):
            case [{"installPath": str(path)}, *_]:
                yield Plugin(name.rpartition("@")[0], Path(path))


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _commands_at(path: Path, prefix: str = "") -> Iterator[Command]:
    folder, files = (path.parent, [path]) if path.is_file() else (path, sorted(path.glob("**/*.md")))
    for file in filter(Path.is_file, files):
        yield Command(prefix + ":".join(file.relative_to(folder).with_suffix("").parts), _allowed_tools(file))


def _skills_at(folder: Path, prefix: str = "") -> Iterator[Command]:
    for file in filter(Path.is_file, [folder / "SKILL.md", *sorted(folder.glob("*/SKILL.md"))]):
        yield Command(prefix + file.parent.name, _allowed_tools(file), is_skill=True)


def _allowed_tools(file: Path) -> tuple[str, ...]:
    """Claude Code accepts much in front matter that a YAML parser refuses, such as `hint: [a] [b]`."""
    front = _FRONT_MATTER.match(_text(file))
    value = front and re.search(r"^allowed-tools:(.*\n(?:[ \t#-].*\n|\n)*)", front[1], re.MULTILINE)
    entries = split_rules([re.sub(r"(?m)(^|\s)#\s.*", "", value[1])]) if value else ()
    return tuple(entry for entry in entries if entry[0].isalpha())


def _declared(manifest: Mapping[str, Any], key: str) -> list[Any]:
    value = manifest.get(key, [])
    return value if isinstance(value, list) else [value]


def _plugin_commands(plugin: Plugin, manifest: Mapping[str, Any]) -> Iterator[Command]:
    for key, find in (("commands", _commands_at), ("skills", _skills_at)):
        for place in dict.fromkeys(plugin.path / p for p in (key, *_declared(manifest, key)) if isinstance(p, str)):
            yield from find(place, f"{plugin.name}:")


def _plugin_servers(plugin: Plugin, manifest: Mapping[str, Any], documents: _Documents, directory: Path) -> Configs:
    """A plugin's servers as Claude Code itself would name and start them, which in strict mode it does not."""
    servers: Configs = {}
    for entry in (".mcp.json", *_declared(manifest, "mcpServers")):
        if isinstance(entry, dict):
            servers |= {name: config for name, config in entry.items() if isinstance(config, dict)}
        elif str(entry).endswith(".json"):
            servers |= documents.load(plugin.path / entry, servers_in)
    places = {"CLAUDE_PLUGIN_ROOT": str(plugin.path), "CLAUDE_PROJECT_DIR": str(directory)}
    return {
        f"plugin:{plugin.name}:{name}": expand(merge({"env": places} if "command" in config else {}, config), places)
        for name, config in servers.items()
    }
