"""What the trusted repository, the runner's home and the plugins bring to a session."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

from handbell.claude.args import SETTING_SOURCES
from handbell.claude.documents import parse_object
from handbell.claude.rules import split_rules
from handbell.claude.servers import Configs, expand, servers_in
from handbell.claude.settings import checked, merge
from handbell.domain.errors import Problem

PLUGIN_MANIFEST = ".claude-plugin/plugin.json"
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)---", re.DOTALL)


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

    def answers_to(self, name: str) -> bool:
        return f":{self.name}".endswith(f":{name.removeprefix('/')}")


@dataclass(frozen=True, kw_only=True)
class Project:
    settings: Mapping[str, Any] = field(default_factory=dict, repr=False)
    servers: Configs = field(default_factory=dict, repr=False)  # from .mcp.json
    plugin_servers: Configs = field(default_factory=dict, repr=False)
    commands: tuple[Command, ...] = ()
    has_agents: bool = False
    has_plugins: bool = False
    warnings: tuple[str, ...] = ()


def read_project(
    directory: Path,
    *,
    home: Path | None = None,
    plugins: Sequence[Plugin] = (),
    sources: Collection[str] = SETTING_SOURCES,
) -> Project:
    """Reads what Claude Code would load when started in `directory`. A broken file is skipped with a warning."""
    files = _Files()
    user = [home / ".claude"] if home and "user" in sources else []
    project = [folder / ".claude" for folder in _up_to_the_checkout(directory) if "project" in sources]
    settings = [folder / "settings.json" for folder in (*user, *project[:1])]
    settings += [directory / ".claude/settings.local.json"] if "local" in sources else []
    commands: list[Command] = []
    for folder in (*user, *project):
        commands += [*_commands_at(folder / "commands"), *_skills_at(folder / "skills")]
    plugin_servers: Configs = {}
    for plugin in plugins:
        manifest = files.load(plugin.path / PLUGIN_MANIFEST)
        commands += _plugin_commands(plugin, manifest)
        plugin_servers |= _plugin_servers(plugin, manifest, files, directory)
    return Project(
        settings=reduce(merge, (files.load(path, checked) for path in settings), {}),
        servers=files.load(directory / ".mcp.json", servers_in) if "project" in sources else {},
        plugin_servers=plugin_servers,
        commands=tuple(commands),
        has_agents=any(any(folder.glob("agents/**/*.md")) for folder in (*user, *project)),
        has_plugins=bool(plugins),
        warnings=tuple(files.warnings),
    )


class _Files:
    def __init__(self) -> None:
        self.warnings: list[str] = []

    def load(
        self, path: Path, interpret: Callable[[dict[str, Any], str], dict[str, Any]] = lambda document, _: document
    ) -> dict[str, Any]:
        if not path.is_file():
            return {}
        try:
            return interpret(parse_object(_text(path), f"`{path}`"), f"`{path}`")
        except Problem as problem:
            self.warnings.append(f"{problem.cause} The file is ignored. {problem.remedy}")
            return {}


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _up_to_the_checkout(directory: Path) -> list[Path]:
    """Commands, skills and agents are also found above a package, as far as the root of its repository."""
    folders = [directory, *directory.parents]
    return folders[: next((i for i, folder in enumerate(folders) if (folder / ".git").exists()), 0) + 1]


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


def _plugin_servers(plugin: Plugin, manifest: Mapping[str, Any], files: _Files, directory: Path) -> Configs:
    """A plugin's servers as Claude Code itself would name and start them, which in strict mode it does not."""
    servers: Configs = {}
    for entry in (".mcp.json", *_declared(manifest, "mcpServers")):
        if isinstance(entry, dict):
            servers |= {name: config for name, config in entry.items() if isinstance(config, dict)}
        elif str(entry).endswith(".json"):
            servers |= files.load(plugin.path / entry, servers_in)
    places = {"CLAUDE_PLUGIN_ROOT": str(plugin.path), "CLAUDE_PROJECT_DIR": str(directory)}
    return {
        f"plugin:{plugin.name}:{name}": expand(merge({"env": places} if "command" in config else {}, config), places)
        for name, config in servers.items()
    }
