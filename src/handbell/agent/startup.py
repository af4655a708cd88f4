"""Compares what Claude Code reports at start-up with what was planned."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from handbell.claude.project import LOCAL_SETTINGS
from handbell.claude.rules import OCCASIONAL_TOOLS, RETIRED_TOOLS, Rule, mcp_name, no_such_tool
from handbell.claude.settings import denying_rules, grants_beyond, merge, other_denial, read_settings_file
from handbell.domain.errors import Problem
from handbell.domain.plan import Plan
from handbell.domain.policy import ToolPolicy
from handbell.text.templating import render

_REPOSITORY_FILES = {"projectSettings": ".claude/settings.json", "localSettings": LOCAL_SETTINGS}
FAMILIES = ("opus", "sonnet", "haiku", "fable")
_ALIASES = (*FAMILIES, "opusplan", "best", "default")
_FULL_NAME = re.compile(rf"([\w.:/-]+[./])?claude-[\d-]*({'|'.join(FAMILIES)})-\d[\w.:@-]*", re.ASCII)


def compare_startup(policy: ToolPolicy, init_message: Mapping[str, Any]) -> list[str]:
    """A warning for each difference."""
    actual = [Rule.parse(name).tool for name in init_message.get("tools", ())]
    status = {server["name"]: server.get("status") for server in init_message.get("mcp_servers", ())}
    running = [server.name for server in policy.servers if status.get(server.name) == "connected"]
    planned = [offer.name for offer in policy.tools]
    planned += [mcp_name(s.name, tool) for s in policy.servers if s.name in running for tool in s.tools or ()]
    open_ended = tuple(mcp_name(server.name, "") for server in policy.servers if server.tools is None)
    expected = (*planned, *OCCASIONAL_TOOLS)
    warnings = render(
        "agent/startup_warnings.md",
        failed={each.name: status.get(each.name, "absent") for each in policy.servers if each.name not in running},
        missing=[name for name in planned if name not in (*actual, *OCCASIONAL_TOOLS)],
        extra=[name for name in actual if name not in expected and not name.startswith(open_ended)],
        mode=init_message.get("permissionMode", policy.permission_mode),
        planned_mode=policy.permission_mode,
    )
    return [*warnings.splitlines(), *_idle_rules(policy, actual, running)]


def check_settings(plan: Plan, report: Mapping[str, Any], cwd: Path) -> list[str]:
    """Returns warnings. `report` is Claude Code's answer to `get_settings`, or empty. To be heeded before the prompt.

    Over one wrong value Claude Code ignores a whole file, and says nothing unasked. The run's own file also holds the
    model's address, so no request may be made without it.
    """
    if "sources" not in report:
        return []
    loaded = _by_source(report)
    faults: dict[str, str] = {}
    for error in report.get("errors", ()):
        faults.setdefault(error.get("file", ""), f"`{error.get('path')}`: {error.get('message')}")
    if "flagSettings" not in loaded:
        raise Problem(
            f"Claude Code does not accept `settings` ({'; '.join(faults.values()) or 'it gives no reason'}).",
            "Correct the value in the `settings` input or in `--settings`.",
        )
    warnings = [_about_file(cwd, file, fault, plan.tools, loaded.values()) for file, fault in faults.items()]
    for path in _shrunk(plan.settings, loaded["flagSettings"]):
        warnings.append(f"Claude Code ignores an entry of `{path}` in `settings`. Check its form.")
    return list(filter(None, warnings))


def check_grants(plan: Plan, report: Mapping[str, Any], in_force: Mapping[str, Any]) -> None:
    """`in_force` answers `list_permission_rules`. This stops only a run in which the overlay could not remove them."""
    state = in_force.get("state", {})
    granting = {rule["source"] for rule in state.get("rules", ()) if rule["behavior"] == "allow"}
    granting |= {folder["source"] for folder in state.get("workspaceDirectories", ())}
    granted = merge(plan.settings, {"permissions": {"allow": list(plan.tools.allow)}})
    for source, settings in _by_source(report).items():
        if source in _REPOSITORY_FILES and source in granting and grants_beyond(settings, granted):
            raise Problem(
                f"Claude Code would let `{_REPOSITORY_FILES[source]}` grant tools, which only the workflow may do.",
                "Name that file in the `settings` input, or remove its `allow` and `additionalDirectories`.",
            )


def _by_source(report: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    return {source["source"]: source["settings"] for source in report.get("sources", ())}


def _about_file(cwd: Path, path: str, fault: str, policy: ToolPolicy, loaded: Iterable[Mapping[str, Any]]) -> str:
    """A warning about a file that Claude Code finds fault with, or a Problem if a denial is lost with it."""
    name = path.removeprefix(f"{cwd}{os.sep}")
    cause = f"Claude Code finds fault with `{name}` ({fault})"
    if not Path(path).is_file():
        return f"{cause}. Correct it."
    file = read_settings_file(Path(path), name)
    if file.fault and file.fault.stops:
        raise Problem(file.fault.cause, file.fault.remedy)
    if any(all(each.get(key) == file.values.get(key) for key in file.values) for each in loaded):
        return f"{cause}. Correct it."
    kept = [rule for rule in denying_rules(file.values) if _is_denied(Rule.parse(rule.strip()), policy)]
    if lost := other_denial(file.values, kept):
        raise Problem(f"{cause}, and would ignore what `{lost}` denies there.", "Correct that value.")
    return "" if file.fault else f"{cause}, and ignores the file. Its deny rules still hold. Correct that value."


def _is_denied(rule: Rule, policy: ToolPolicy) -> bool:
    return str(rule) in policy.deny or rule.tool in RETIRED_TOOLS


def _shrunk(given: object, kept: Any, path: str = "") -> Iterator[str]:
    """The lists that lost an entry, such as a malformed rule or hook."""
    if isinstance(given, dict):
        for key, value in given.items():
            yield from _shrunk(value, kept.get(key) if isinstance(kept, dict) else None, f"{path}.{key}".lstrip("."))
    elif isinstance(given, list):
        if len(kept or ()) < len(given):
            yield path
        elif isinstance(kept, list):
            for index, pair in enumerate(zip(given, kept, strict=False)):
                yield from _shrunk(*pair, f"{path}.{index}")


def _idle_rules(policy: ToolPolicy, actual: list[str], running: list[str]) -> Iterator[str]:
    """Rules for a tool that its server turns out not to have."""
    denied = [Rule.parse(rule) for rule in policy.deny]
    for server in policy.servers:
        if server.tools is None and server.name in running:
            tools = [name for name in actual if name.startswith(mcp_name(server.name, ""))]
            for rule in map(Rule.parse, policy.allow):
                idle = rule.names_server(server.name) and not any(map(rule.covers_tool, tools))
                if idle and not any(denial.covers_tool(rule.tool) for denial in denied):
                    yield no_such_tool(f"The rule `{rule}`", rule.tool, tools)


def check_model(chosen: str, report: Mapping[str, Any]) -> None:
    """`report` answers `get_settings`. Claude Code sends any name on, and silently replaces one that is not allowed."""
    name, shown = chosen.removesuffix("[1m]"), f"`{chosen[:80].replace('`', '')}`"
    available = report.get("effective", {}).get("availableModels")
    listed = [str(entry).lower().removesuffix("[1m]") for entry in available or ()]
    remedy = f"Choose one of {', '.join(f'`{each}`' for each in available or FAMILIES)}"
    if not (name in (*_ALIASES, *listed) or _FULL_NAME.fullmatch(name)):
        raise Problem(f"{shown} is not a model.", remedy if available else f"{remedy}, or give a model's full name.")
    applied = str(report.get("applied", {}).get("model", ""))
    full_name = applied if name in FAMILIES and name in applied else name
    if available is not None and not any(entry == name or entry in full_name for entry in listed):
        raise Problem(f"`availableModels` does not allow {shown}.", remedy if available else "Leave out `/model`.")
