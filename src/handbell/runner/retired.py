"""The inputs of the reference action's v0, which v1 ignores without a word. Standard library only."""

import json
import shlex
from collections.abc import Mapping

from handbell.domain.errors import Problem

RETIRED: dict[str, str] = {
    "mode": "Remove it: a `prompt` selects agent mode, and `track_progress` selects tag mode.",
    "direct_prompt": "Use `prompt`.",
    "override_prompt": "Use `prompt`.",
    "custom_instructions": "Use `instructions`.",
    "model": "Use `--model` in `claude_args`.",
    "anthropic_model": "Use `--model` in `claude_args`.",
    "fallback_model": "Use `--fallback-model` in `claude_args`.",
    "max_turns": "Use `--max-turns` in `claude_args`.",
    "allowed_tools": "Use `--allowedTools` in `claude_args`.",
    "disallowed_tools": "Use `--disallowedTools` in `claude_args`.",
    "mcp_config": "Use `--mcp-config` in `claude_args`.",
    "claude_env": "Use `env` in `settings`.",
}
FLAGS = {
    "model": "--model",
    "anthropic_model": "--model",
    "fallback_model": "--fallback-model",
    "max_turns": "--max-turns",
    "allowed_tools": "--allowedTools",
    "disallowed_tools": "--disallowedTools",
    "mcp_config": "--mcp-config",
}
# To ignore one of these would give the agent more than its workflow meant to.
RESTRICTING = ("disallowed_tools", "max_turns")


def check_retired(given: Mapping[str, str]) -> tuple[list[str], Problem | None]:
    """A warning for each retired input in use, and one problem for those that must not be ignored."""
    used = {name: replacement(name, given[name]) for name in RETIRED if given.get(name, "").strip()}
    warnings = [
        f"The input `{name}` is retired and has no effect. {advice}"
        for name, advice in used.items()
        if name not in RESTRICTING
    ]
    if not (restricting := [name for name in used if name in RESTRICTING]):
        return warnings, None
    names = " and ".join(f"`{name}`" for name in restricting)
    return warnings, Problem(
        f"The workflow means to restrict the agent with {names}, but that is retired and restricts nothing.",
        " ".join(used[name] for name in restricting),
    )


def replacement(name: str, value: str) -> str:
    """What to write instead, ready to paste. Values that may hold secrets or run to pages are not repeated."""
    lines = [line.strip() for line in value.splitlines() if line.strip() and not line.strip().startswith("#")]
    if name == "mode":
        if value.strip().lower() == "tag":
            return "Remove it: a mention selects tag mode, and so does `track_progress: true` beside a `prompt`."
        return "Remove it: a `prompt` selects agent mode."
    if name == "mcp_config" and "{" in value:
        return "Move its JSON to `claude_args`, as `--mcp-config '{…}'`."
    if name == "claude_env":
        variables = {line.partition(":")[0].strip(): "…" for line in lines}
        return f"Move its values to `settings`, as `{json.dumps({'env': variables}, ensure_ascii=False)}`."
    if name in FLAGS:
        joined = ",".join(line.strip(",") for line in lines)
        return f"Put `{FLAGS[name]} {shlex.quote(joined)}` in `claude_args`."
    if name == "custom_instructions":
        return "Rename it to `instructions`, or pass its text with `--append-system-prompt` in `claude_args`."
    return "Rename it to `prompt`."
