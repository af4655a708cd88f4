"""Finds what is wrong with a workflow's inputs while that costs nobody a comment."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path

from handbell.auth.model import ModelAccess, choose_model_access
from handbell.claude import script_caps
from handbell.claude.args import ClaudeArgs, parse_claude_args
from handbell.claude.plugins import check_plugins
from handbell.claude.servers import load_servers
from handbell.claude.settings import load_settings
from handbell.domain.errors import Problem
from handbell.domain.event import Event
from handbell.domain.inputs import Inputs
from handbell.domain.job import Job
from handbell.stages.state import Run
from handbell.workspace.branch_names import branch_name


def validate(job: Job, inputs: Inputs, event: Event) -> ClaudeArgs:
    """Files are left for later, since their trusted versions have yet to be fetched."""
    args = parse_claude_args(inputs.claude_args)
    load_servers(args.mcp_configs, lambda path: "")
    check_plugins(inputs)
    script_caps.parse_caps(job.variable(script_caps.VARIABLE))
    if event.subject:
        branch_name(inputs, event.subject, datetime.now(), "0" * 40)
    if inputs.bot_id and not inputs.bot_id.isdecimal():
        raise Problem(f"The input `bot_id` is {inputs.bot_id!r}, not a number.", "Give the account's id, or remove it.")
    if inputs.tools:
        from handbell.tools.custom.declared import parse_tools_input  # YAML and JSON Schema are slow to load

        parse_tools_input(inputs.tools)
    return args


def early_model_access(run: Run, inputs: Inputs, args: ClaudeArgs, directory: Path) -> ModelAccess:
    """Proves that the workflow has a way to the model. No request takes it before the trusted settings are known."""

    def read(path: str) -> str:
        with suppress(OSError, ValueError):
            return (directory / path).read_text(encoding="utf-8-sig")
        return ""

    settings = load_settings([inputs.settings, *args.settings], read)
    return choose_model_access(inputs, run.job, settings, run.http, run.log)
