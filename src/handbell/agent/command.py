"""Claude Code's command line and settings, and its start."""

import json
from asyncio.subprocess import PIPE, Process
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from handbell.auth.model import CLOUD_SECRETS
from handbell.claude.args import APPENDED_PROMPT, SUBAGENT_PROMPT, ClaudeArgs, join_prompts
from handbell.claude.settings import merge
from handbell.domain.inputs import Inputs
from handbell.domain.job import Job
from handbell.domain.plan import Plan
from handbell.domain.policy import SandboxPolicy, ToolPolicy
from handbell.runner.processes import NODE_PROXY, Processes
from handbell.secrets.matcher import Matcher
from handbell.trusted.configuration import Configuration

MESSAGE_LIMIT = 256 * 2**20  # one line of the stream may hold a whole file, or an image

_PROTOCOL = ("--input-format=stream-json", "--output-format=stream-json", "--verbose")
_SESSION_STATE = {"CLAUDE_CODE_SDK_READS_SESSION_STATE": "1"}  # by which the SDK tells that all subagents have ended
# Claude Code takes up changed settings, hooks and skills at once, such as those of a branch that the agent checks out.
_NO_RELOADING = {"hooks": {"ConfigChange": [{"hooks": [{"type": "command", "command": "exit 2"}]}]}}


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
