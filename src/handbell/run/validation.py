"""The checks of the workflow's inputs that need no request to the forge."""

import importlib.util
import shutil
from datetime import datetime
from pathlib import Path

from handbell.boot.pending_sdk import BUNDLED_CLI, pending_sdk
from handbell.checkout.branch_names import branch_name
from handbell.checkout.state import find_directory, find_root
from handbell.claude import script_caps
from handbell.claude.args import ClaudeArgs, parse_claude_args
from handbell.claude.servers import load_servers
from handbell.claude.settings import load_settings
from handbell.domain.errors import Problem
from handbell.domain.event import Event
from handbell.domain.inputs import Inputs
from handbell.domain.job import Job
from handbell.events.mode import Mode, unused_inputs
from handbell.events.request import Request
from handbell.policy.writes import protected_by
from handbell.runner.log import Log
from handbell.trusted.plugins import check_plugins


def make_request(job: Job, log: Log, inputs: Inputs, event: Event, mode: Mode) -> Request:
    log.info(f"Mode: {mode.name}, because of {mode.why}.")
    directory = find_directory(job, inputs.working_directory)
    root = find_root(job, directory)
    if root is None and (mode.has_working_branch or inputs.commits_by_api):
        raise Problem(
            f"There is no git checkout in {directory}.",
            "Add an `actions/checkout` step before this one; if it has a `path`, give that as `working_directory`.",
        )
    args = validate(job, inputs, event)
    for warning in (*args.warnings, *unused_inputs(mode, event, inputs, job.platform)):
        log.warning(warning)
    claude = _find_claude(inputs.path_to_claude_code_executable, job)
    return Request(inputs=inputs, args=args, event=event, mode=mode, claude=claude, directory=directory, root=root)


def validate(job: Job, inputs: Inputs, event: Event) -> ClaudeArgs:
    """Files count as empty here, since their trusted versions have yet to be fetched."""
    args = parse_claude_args(inputs.claude_args)
    load_servers(args.mcp_configs, lambda path: "")
    load_settings([inputs.settings, *args.settings], lambda path: "")
    check_plugins(inputs)
    protected_by(inputs.protected_paths)
    script_caps.parse_caps(job.variable(script_caps.VARIABLE))
    if event.subject:
        branch_name(inputs, event.subject, datetime.now(), "0" * 40)
    if inputs.bot_id and not inputs.bot_id.isdecimal():
        raise Problem(f"The input `bot_id` is {inputs.bot_id!r}, not a number.", "Give the account's id, or remove it.")
    if inputs.commits_by_api and (reason := job.platform.lacks.get("api_commits")):
        raise Problem(
            f"`use_commit_signing` cannot work here. {reason}", "Remove it, and set `ssh_signing_key` instead."
        )
    if inputs.dry_run and "github" in inputs.bypass_relay:
        raise Problem(
            "`dry_run` cannot hold back writes that `bypass_relay: github` sends past the relay.",
            "Remove one of the two.",
        )
    if inputs.tools:
        from handbell.tools.custom.declared import parse_tools_input  # YAML and JSON Schema are slow to load

        parse_tools_input(inputs.tools)
    return args


def _find_claude(given: str, job: Job) -> Path:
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
