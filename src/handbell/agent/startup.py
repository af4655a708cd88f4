"""Claude Code's flags and settings, its start, and the comparison of what it then reports with what was planned."""

import json
import os
import re
from asyncio.subprocess import PIPE, Process
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from handbell.auth.model import CLOUD_SECRETS
from handbell.claude.args import APPENDED_PROMPT, SUBAGENT_PROMPT, ClaudeArgs, join_prompts
from handbell.claude.project import LOCAL_SETTINGS
from handbell.claude.settings import denying_rules, grants_beyond, merge, other_denial, read_settings_file
from handbell.domain.errors import Problem
from handbell.domain.inputs import Inputs
from handbell.domain.job import Job
from handbell.domain.plan import Plan
from handbell.domain.policy import SandboxPolicy, ToolPolicy
from handbell.domain.rules import OCCASIONAL_TOOLS, RETIRED_TOOLS, Rule, mcp_name, no_such_tool
from handbell.runner.processes import NODE_PROXY, Processes
from handbell.secrets.matcher import Matcher
from handbell.text.templating import render
from handbell.trusted.configuration import Configuration

MESSAGE_LIMIT = 256 * 2**20  # one line of the stream may hold a whole file, or an image

_PROTOCOL = ("--input-format=stream-json", "--output-format=stream-json", "--verbose")
_SESSION_STATE = {"CLAUDE_CODE_SDK_READS_SESSION_STATE": "1"}  # by which the SDK tells that all subagents have ended
# Claude Code takes up changed settings, hooks and skills at once, such as those of a branch that the agent checks out.
_NO_RELOADING = {"hooks": {"ConfigChange": [{"hooks": [{"type": "command", "command": "exit 2"}]}]}}
_REPOSITORY_FILES = {"projectSettings": ".claude/settings.json", "localSettings": LOCAL_SETTINGS}
FAMILIES = ("opus", "sonnet", "haiku", "fable")
_ALIASES = (*FAMILIES, "opusplan", "best", "default")
_FULL_NAME = re.compile(rf"([\w.:/-]+[./])?claude-[\d-]*({'|'.join(FAMILIES)})-\d[\w.:@-]*", re.ASCII)


def claude_flags(configuration: Configuration, tools: ToolPolicy) -> Iterator[str]:
    args = configuration.args
    yield f"--tools={','.join(offer.name for offer in tools.tools)}"
    yield f"--permission-mode={tools.permission_mode}"
    yield f"--setting-sources={','.join(args.setting_sources)}"
    yield from (f"--allowedTools={rule}" for rule in tools.allow)
    yield from (f"--disallowedTools={rule}" for rule in tools.deny)
    yield from (f"--plugin-dir={folder}" for folder in configuration.plugin_folders)
    schema = None if args.json_schema is None else json.dumps(args.json_schema)
    optional = {"--model": args.model, "--max-turns": args.max_turns, "--json-schema": schema}
    yield from (f"{flag}={value}" for flag, value in optional.items() if value)
    yield from args.rest


def prompt_flags(job: Job, inputs: Inputs, args: ClaudeArgs, tools: ToolPolicy) -> dict[str, str]:
    """Each flag that names a file with a system prompt, and the text for that file."""
    appended = [(APPENDED_PROMPT, text) for text in (job.variable("APPEND_SYSTEM_PROMPT"), inputs.instructions)]
    texts = join_prompts([*args.prompts.items(), *appended])
    has_subagents = tools.offers("Agent", "Skill", "Workflow")
    return {f"{flag}-file": text for flag, text in texts.items() if has_subagents or flag != SUBAGENT_PROMPT}


def claude_settings(
    configuration: Configuration,
    tools: ToolPolicy,
    placeholders: Mapping[str, str],
    sandbox: SandboxPolicy,
    model_env: Mapping[str, str],
) -> Mapping[str, Any]:
    """These outrank the repository's settings, which therefore cannot send the model's requests elsewhere."""
    settings = merge(tools.settings, configuration.settings)
    known, given = Matcher(placeholders), settings.get("env", {})
    hidden = {name: known.replace(str(value), placeholders.__getitem__) for name, value in given.items()}
    env = {name: value for name, value in hidden.items() if not known.within(value)}
    # A cloud's keys stay as they are, since Claude Code itself signs in there.
    env |= {name: value for name, value in given.items() if name in CLOUD_SECRETS or not known.within(str(value))}
    if sandbox.applies and sandbox.withholds_secrets:
        env = {name: value for name, value in env.items() if name not in sandbox.withheld_variables}
    return merge(settings | {"env": env}, {"env": model_env})


async def start_claude(
    claude: Path,
    plan: Plan,
    processes: Processes,
    *,
    folder: Path,
    cwd: Path,
    env: Mapping[str, str],
    pass_fds: Collection[int],
) -> Process:
    servers = {server.name: server.config or {"type": "sdk", "name": server.name} for server in plan.tools.servers}
    servers |= {name: merge({"env": NODE_PROXY}, config) for name, config in servers.items() if "command" in config}
    texts = {
        "--settings": json.dumps(merge(plan.settings, _NO_RELOADING)),
        "--mcp-config": json.dumps({"mcpServers": servers}),
        **plan.file_flags,
    }
    files = []
    for flag, text in texts.items():
        path = folder / flag.removeprefix("--")
        path.write_text(text, encoding="utf-8")
        files.append(f"{flag}={path}")
    argv: Sequence[str | Path] = (claude, *_PROTOCOL, "--strict-mcp-config", *files, *plan.flags)
    return await processes.start(
        argv,
        cwd=cwd,
        env={**env, **_SESSION_STATE},
        pass_fds=pass_fds,
        stdin=PIPE,
        stdout=PIPE,
        stderr=PIPE,
        limit=MESSAGE_LIMIT,
    )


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
    """Returns warnings. `report` is Claude Code's answer to `get_settings`, or empty. Call it before the prompt.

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
    rules = {text: Rule.parse(text.strip()) for text in denying_rules(file.values)}
    kept = [text for text, rule in rules.items() if rule in policy.rules_that("deny") or rule.tool in RETIRED_TOOLS]
    if lost := other_denial(file.values, kept):
        raise Problem(f"{cause}, and would ignore what `{lost}` denies there.", "Correct that value.")
    return "" if file.fault else f"{cause}, and ignores the file. Its deny rules still hold. Correct that value."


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
    for server in policy.servers:
        if server.tools is None and server.name in running:
            tools = [name for name in actual if name.startswith(mcp_name(server.name, ""))]
            for rule in policy.rules_that("allow"):
                idle = rule.names_server(server.name) and not any(map(rule.covers_tool, tools))
                if idle and not any(denial.covers_tool(rule.tool) for denial in policy.rules_that("deny")):
                    yield f"The rule `{rule}` {no_such_tool(rule.tool, tools)}"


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
