"""Finds Claude Code and starts it."""

import importlib.util
import json
import shutil
from asyncio.subprocess import PIPE, Process
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from handbell.boot.pending_sdk import BUNDLED_CLI, pending_sdk
from handbell.claude.settings import merge
from handbell.domain.errors import Problem
from handbell.domain.job import Job
from handbell.domain.plan import Plan
from handbell.sandbox.processes import Processes

MESSAGE_LIMIT = 256 * 2**20  # one line of the stream may hold a whole file, or an image

_PROTOCOL = ("--input-format=stream-json", "--output-format=stream-json", "--verbose")
_SESSION_STATE = {"CLAUDE_CODE_SDK_READS_SESSION_STATE": "1"}  # by which the SDK tells that all subagents have ended
# Claude Code takes up changed settings, hooks and skills at once, such as those of a branch that the agent checks out.
_NO_RELOADING = {"hooks": {"ConfigChange": [{"hooks": [{"type": "command", "command": "exit 2"}]}]}}


def find_claude(given: str, job: Job) -> Path:
    """On a cold runner the program is there only after `wait_for_sdk`."""
    if given:
        found = shutil.which(job.workspace / Path(given).expanduser()) or shutil.which(given, path=job.variable("PATH"))
        if not found:
            raise Problem(
                f"`path_to_claude_code_executable` is {given!r}, where there is no program.",
                "Install Claude Code in an earlier step, or remove the input.",
            )
        return Path(found).absolute()
    if package := pending_sdk(job.environment):
        return package / BUNDLED_CLI
    sdk = importlib.util.find_spec("claude_agent_sdk")
    assert sdk and sdk.origin
    bundled = Path(sdk.origin).parent / BUNDLED_CLI
    if not bundled.is_file():
        raise Problem(
            "The SDK brings no Claude Code for this platform.",
            "Install it in an earlier step, and name it in `path_to_claude_code_executable`.",
        )
    return bundled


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
