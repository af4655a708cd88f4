"""Claude Code's settings for one run."""

from collections.abc import Mapping, Sequence
from typing import Any

from handbell.claude.documents import Read, load_object
from handbell.domain.errors import Problem

PERMISSION_MODES = ("default", "manual", "acceptEdits", "dontAsk", "plan", "auto", "bypassPermissions")
# What handbell reads itself, and the commonest mistakes. Claude Code is asked about the rest when it has started.
_TYPES: dict[str, type] = {
    **dict.fromkeys(("permissions", "env", "hooks", "sandbox", "enabledPlugins"), dict),
    **dict.fromkeys(("permissions.allow", "permissions.deny", "permissions.ask"), list),
    **dict.fromkeys(("permissions.additionalDirectories", "enabledMcpjsonServers", "disabledMcpjsonServers"), list),
    **dict.fromkeys(("enableAllProjectMcpServers", "includeCoAuthoredBy", "disableAllHooks"), bool),
    **dict.fromkeys(("model", "apiKeyHelper"), str),
}
_TYPE_NAMES = {dict: "an object", list: "a list of strings", bool: "true or false, without quotes", str: "a string"}


def load_settings(sources: Sequence[str], read: Read) -> dict[str, Any]:
    """Merges sources, each JSON or the path of a file, in order. Blank ones are skipped."""
    settings: dict[str, Any] = {}
    for source in filter(str.strip, sources):
        settings = merge(settings, checked(load_object(source, read, "`settings`"), "`settings`"))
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
            raise Problem(f"`{path}` in {origin} has the wrong type.", f"Make it {_TYPE_NAMES[kind]}.")
    if (mode := default_mode(settings)) not in ("", *PERMISSION_MODES):
        raise Problem(
            f"`permissions.defaultMode` in {origin} has the unknown value {mode!r}.",
            f"Use one of {', '.join(PERMISSION_MODES)}.",
        )
    return settings


def permission_rules(settings: Mapping[str, Any], kind: str) -> tuple[str, ...]:
    """The `allow` or `deny` rules."""
    return tuple(rule.strip() for rule in settings.get("permissions", {}).get(kind, ()) if rule.strip())


def default_mode(settings: Mapping[str, Any]) -> str:
    mode: str = settings.get("permissions", {}).get("defaultMode", "")
    return mode
