"""Claude Code's settings: those that the workflow gives, and the files that Claude Code finds by itself."""

import json
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from handbell.domain.errors import Problem
from handbell.domain.rules import is_well_formed

Read = Callable[[str], str]  # a path as the workflow wrote it, to the file's text
Pairs = Callable[[list[tuple[str, Any]]], dict[str, Any]]  # makes each object of a document
PERMISSION_MODES = ("default", "manual", "acceptEdits", "dontAsk", "plan", "auto", "bypassPermissions")
# What handbell reads itself, and the commonest mistakes. Claude Code is asked about the rest when it has started.
_TYPES: dict[str, type] = {
    **dict.fromkeys(("permissions", "env", "hooks", "sandbox", "enabledPlugins"), dict),
    **dict.fromkeys(("permissions.allow", "permissions.deny", "permissions.ask"), list),
    **dict.fromkeys(("permissions.additionalDirectories", "enabledMcpjsonServers", "disabledMcpjsonServers"), list),
    "claudeMdExcludes": list,
    **dict.fromkeys(("enableAllProjectMcpServers", "includeCoAuthoredBy", "disableAllHooks"), bool),
    **dict.fromkeys(("alwaysThinkingEnabled", "respectGitignore", "sandbox.enabled"), bool),
    **dict.fromkeys(("model", "apiKeyHelper"), str),
}
_TYPE_NAMES = {dict: "an object", list: "a list of strings", bool: "true or false, without quotes", str: "a string"}
_GRANTS = ("allow", "additionalDirectories")
# A key that forbids something or holds a hook that can, unless it is empty. It is also sought in text that is no JSON.
_DENYING_KEY = re.compile(
    r"""\b( deny(?:Read|Write)? | denied\w+ | ask | disableBypass\w+ | disabledMcp\w+ | blockReads\w+
          | PreToolUse | PermissionRequest | UserPromptSubmit | CLAUDE_CODE_SCRIPT_CAPS
        ) ["']?\s* (?: \[ | :(?!\s*(?:\[\s*\]|false|null|\*)) )""",
    re.VERBOSE | re.IGNORECASE,
)
CAPS_VARIABLE = "CLAUDE_CODE_SCRIPT_CAPS"


def read_file(path: str, read: Read, origin: str) -> str:
    try:
        return read(path)
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) and error.strerror else error
        raise Problem(
            f"{origin} names the file `{path}`, which cannot be read ({reason}).",
            "Check the path, and that an earlier step checks the file out or writes it as UTF-8.",
        ) from error


def load_object(source: str, read: Read, origin: str, pairs: Pairs = dict) -> dict[str, Any]:
    source = source.strip()
    if source.startswith(("{", "[")):
        return parse_object(source, origin, pairs)
    return parse_object(read_file(source, read, origin), f"The file `{source}` from {origin}", pairs)


def parse_object(text: str, origin: str, pairs: Pairs = dict) -> dict[str, Any]:
    try:
        value = json.loads(text.removeprefix("\ufeff").rstrip() or "{}", object_pairs_hook=pairs)
    except (ValueError, RecursionError) as error:
        raise Problem(
            f"{origin} is not valid JSON ({error}).", "Look for a trailing comma, a comment or a lost quote."
        ) from error
    if not isinstance(value, dict):
        raise Problem(f"{origin} is not a JSON object.", 'Write it as `{"name": value}`.')
    return value


class BadValue(Problem):
    def __init__(self, key: str, cause: str, remedy: str) -> None:
        super().__init__(cause, remedy)
        self.key = key


@dataclass(frozen=True)
class FileFault:
    """Why Claude Code would ignore a file."""

    path: Path
    line: int
    cause: str
    remedy: str
    has_denials: bool = False
    stops: bool = False  # it denies something that would be lost, so the run must stop


@dataclass(frozen=True)
class SettingsFile:
    name: str  # as messages show it
    values: Mapping[str, Any] = field(repr=False)  # of a broken file, only the rules that deny
    path: Path = Path()
    is_users: bool = False  # the runner's own, and not the repository's
    fault: FileFault | None = None


def load_settings(sources: Sequence[str], read: Read) -> dict[str, Any]:
    """Merges sources, each JSON or the path of a file, in order. Blank ones are skipped."""
    settings: dict[str, Any] = {}
    for source in filter(str.strip, sources):
        document = load_object(source, read, "`settings`", partial(_refuse_overwritten_denials, "`settings`"))
        settings = merge(settings, checked(document, "`settings`"))
    return settings


def merge(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> dict[str, Any]:
    """Objects merge key by key and lists are united. Any other later value wins, `false` included."""
    merged = dict(earlier)
    for key, value in later.items():
        before = merged.get(key)
        if isinstance(before, dict) and isinstance(value, dict):
            merged[key] = merge(before, value)
        elif isinstance(before, list) and isinstance(value, list):
            merged[key] = before + [item for item in value if item not in before]
        else:
            merged[key] = value
    return merged


def checked(settings: dict[str, Any], origin: str) -> dict[str, Any]:
    for path, kind in _TYPES.items():
        section, _, key = path.rpartition(".")
        value = (settings.get(section, {}) if section else settings).get(key, kind())
        if not isinstance(value, kind) or (isinstance(value, list) and not all(isinstance(i, str) for i in value)):
            raise BadValue(key, f"`{path}` in {origin} has the wrong type.", f"Make it {_TYPE_NAMES[kind]}.")
    if (mode := default_mode(settings)) not in ("", *PERMISSION_MODES):
        cause = f"`permissions.defaultMode` in {origin} has the unknown value {mode!r}."
        raise BadValue("defaultMode", cause, f"Use one of {', '.join(PERMISSION_MODES)}.")
    for rule in denying_rules(settings):
        if not is_well_formed(rule):
            cause = f"The rule `{rule}` in {origin} has an unbalanced bracket, so it would deny nothing."
            raise BadValue(rule, cause, "Write it like `Bash(git push:*)`.")
    return settings


def read_settings_file(path: Path, name: str, *, is_users: bool = False) -> SettingsFile:
    """Claude Code ignores a whole file that has one fault, its deny rules included, so those are kept here."""
    data = path.read_bytes()
    text = data.decode(json.detect_encoding(data), errors="replace")
    document = None
    try:
        document = parse_object(text, f"`{name}`", partial(_refuse_overwritten_denials, f"`{name}`"))
        return SettingsFile(name, checked(document, f"`{name}`"), path, is_users)
    except Problem as problem:
        kept = tuple(filter(is_well_formed, denying_rules(document or {})))
        lost = _denying_key(text) if document is None else other_denial(document, kept)
        if lost:
            effect = f"Claude Code would ignore what `{lost}` denies there."
        else:
            effect = f"The file is ignored{', but for its deny and ask rules' if kept else ''}."
        cause, line = f"{problem.cause} {effect}", _line_of(problem, text)
        fault = FileFault(path, line, cause, problem.remedy, has_denials=bool(kept or lost), stops=bool(lost))
        return SettingsFile(name, {"permissions": {"deny": list(kept)}}, path, is_users, fault)


def _refuse_overwritten_denials(origin: str, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON allows a key twice, as after a careless merge, and then silently drops the first value."""
    kept = dict(pairs)
    for key, value in pairs:
        if value is not kept[key] and value != kept[key] and _denying_key(json.dumps({key: value})):
            raise BadValue(key, f"`{key}` stands twice in {origin}, and only the last counts.", "Join the two.")
    return kept


def _line_of(problem: Problem, text: str) -> int:
    if isinstance(problem, BadValue):
        return text.count("\n", 0, max(text.find(f'"{problem.key}"'), 0)) + 1
    return problem.__cause__.lineno if isinstance(problem.__cause__, json.JSONDecodeError) else 1


def denying_rules(settings: Mapping[str, Any]) -> tuple[str, ...]:
    """The deny and ask rules, as far as they can be read from settings of any shape."""
    permissions = settings.get("permissions")
    lists = [permissions.get("deny"), permissions.get("ask")] if isinstance(permissions, dict) else []
    return tuple(rule for rules in lists if isinstance(rules, list) for rule in rules if isinstance(rule, str))


def other_denial(settings: Mapping[str, Any], kept: Collection[str]) -> str:
    """The first key that denies anything besides the rules in `kept`, if there is one."""
    if isinstance(permissions := settings.get("permissions"), dict):
        lists = {key: value for key, value in permissions.items() if isinstance(value, list)}
        rest = {key: [rule for rule in rules if rule not in kept] for key, rules in lists.items()}
        settings = {**settings, "permissions": permissions | rest}
    return _denying_key(json.dumps(settings))


def _denying_key(text: str) -> str:
    found = _DENYING_KEY.search(text)
    return found[1] if found else ""


def grants_beyond(settings: Mapping[str, Any], granted: Mapping[str, Any]) -> bool:
    """Whether `settings` has an allow rule or an additional directory that `granted` lacks."""
    return any(set(permission_rules(settings, key)).difference(permission_rules(granted, key)) for key in _GRANTS)


def without_grants(settings: Mapping[str, Any]) -> dict[str, Any]:
    permissions = settings.get("permissions", {})
    return {**settings, "permissions": {key: value for key, value in permissions.items() if key not in _GRANTS}}


def permission_rules(settings: Mapping[str, Any], kind: str) -> tuple[str, ...]:
    """The entries of one list in `permissions`, such as `allow`."""
    return tuple(rule.strip() for rule in settings.get("permissions", {}).get(kind, ()) if rule.strip())


def default_mode(settings: Mapping[str, Any]) -> str:
    mode: str = settings.get("permissions", {}).get("defaultMode", "")
    return mode


def parse_caps(text: str) -> dict[str, int]:
    """Claude Code heeds these limits only with its own scrubbing, which is off here, so handbell enforces them."""
    caps = parse_object(text, f"`{CAPS_VARIABLE}`")
    for script, calls in caps.items():
        if not script.strip() or type(calls) is not int or calls < 0:
            raise Problem(
                f"`{CAPS_VARIABLE}` gives {script!r} the limit {calls!r}.",
                'Map each script\'s name to a whole number of calls, as in `{"label.sh": 2}`.',
            )
    return caps
