"""Plan: a pure function from the request and the gathered facts to everything that the agent gets."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from handbell.auth.providers import CLOUD_SECRETS
from handbell.claude import script_caps
from handbell.claude.args import SUBAGENT_PROMPT
from handbell.claude.servers import expand
from handbell.claude.settings import merge
from handbell.credentials.known_secrets import KnownSecrets
from handbell.domain.job import Job
from handbell.domain.plan import Branch, Limits, Plan
from handbell.domain.policy import PushPolicy, ToolPolicy
from handbell.policy.tools import plan_tools
from handbell.policy.writes import UNTRUSTED_WRITE_LIMIT
from handbell.prompt.briefing import Briefing
from handbell.prompt.diff import shown_diff
from handbell.request import Request
from handbell.sandbox.environment import is_kept_from_shell
from handbell.stages.gather import Facts


def make_plan(job: Job, request: Request, facts: Facts) -> Plan:
    inputs, mode, args = request.inputs, request.mode, facts.configuration.args
    branch = facts.revisions.branch if facts.revisions else None
    tools = _tools(job, facts, branch)
    thread, push = facts.thread, _push_policy(job, request, facts, branch)
    briefing = Briefing(
        job=job,
        inputs=inputs,
        event=request.event,
        tools=tools,
        nonce=facts.nonce,
        discussion=facts.discussion,
        state=thread.state if thread else "open",
        pull=thread.pull if thread else None,
        changes=facts.diff.files if facts.diff else None,
        diff=shown_diff(facts.diff.hunks, facts.configuration.trusted, tools) if facts.diff else {},
        pull_template=facts.pull_template,
        has_leftovers=facts.has_leftovers,
        sandbox=facts.sandbox,
        may_force=bool(push.lease),
        earlier_review=facts.earlier_review,
        branch=branch,
        images=facts.images,
    )
    appended = (args.append_system_prompt, job.variable("APPEND_SYSTEM_PROMPT"), inputs.instructions)
    file_flags = {
        "--system-prompt-file": args.system_prompt,
        "--append-system-prompt-file": "\n\n".join(filter(None, appended)),
        f"{SUBAGENT_PROMPT}-file": args.subagent_prompt if tools.offers("Agent", "Skill", "Workflow") else "",
    }
    return Plan(
        tools=tools,
        prompt=mode.prompt(briefing),
        flags=tuple(_flags(facts, tools)),
        file_flags={flag: text for flag, text in file_flags.items() if text},
        settings=_settings(facts, tools),
        limits=Limits(args.max_turns, inputs.timeout_minutes, _script_caps(job, facts)),
        push=push,
        branch=branch,
        sandbox=facts.sandbox,
        wants_structured_output=args.json_schema is not None,
        bypassed=inputs.bypass_relay,
        overlaid=facts.configuration.trusted.overlaid,
    )


def _tools(job: Job, facts: Facts, branch: Branch | None) -> ToolPolicy:
    wanted = replace(
        facts.tool_request,
        forge_lacks=job.platform.lacks,
        unasked_shell=facts.sandbox.shell,
        has_findings=bool(facts.earlier_review and facts.earlier_review.findings),
        unfinished=branch.unfinished if branch else "",
    )
    policy = plan_tools(wanted)
    # A server gets the job's variables that it names, even those that the agent's own environment lacks.
    servers = (replace(server, config=expand(server.config, facts.withheld_variables)) for server in policy.servers)
    return replace(policy, servers=tuple(servers))


def _push_policy(job: Job, request: Request, facts: Facts, branch: Branch | None) -> PushPolicy:
    inputs, pull = request.inputs, facts.thread and facts.thread.pull
    policy = replace(
        request.mode.push_policy(branch, facts.default_branch),
        protected_paths=job.platform.protecting(inputs.protected_paths),
        max_writes=inputs.max_writes,
        commands_only_push=facts.sandbox.shell,
        commands_only_read=facts.sandbox.shell and inputs.commits_by_api,
    )
    if request.untrusted_actor and inputs.max_writes is None:
        policy = replace(policy, max_writes=UNTRUSTED_WRITE_LIMIT)
    if branch:
        policy = replace(policy, base_branch=branch.base, start=branch.tip)
    if pull and request.event.subject:
        policy = replace(policy, base_branch=pull.base_ref, pull=request.event.subject.number)
    if pull and branch and not branch.is_own:
        may_force = request.mode.asker and not request.untrusted_actor and branch.name != facts.default_branch
        policy = replace(policy, lease=pull.head_sha if may_force else "")
    return policy


def _script_caps(job: Job, facts: Facts) -> Mapping[str, int]:
    configuration = facts.configuration
    variables = merge(configuration.project.settings, configuration.settings).get("env", {})
    return script_caps.parse_caps(str(variables.get(script_caps.VARIABLE, job.variable(script_caps.VARIABLE))))


def _flags(facts: Facts, tools: ToolPolicy) -> Iterator[str]:
    args = facts.configuration.args
    yield f"--tools={','.join(offer.name for offer in tools.tools)}"
    yield f"--permission-mode={tools.permission_mode}"
    yield f"--setting-sources={','.join(args.setting_sources)}"
    yield from (f"--allowedTools={rule}" for rule in tools.allow)
    yield from (f"--disallowedTools={rule}" for rule in tools.deny)
    yield from (f"--plugin-dir={folder}" for folder in facts.configuration.plugin_folders)
    schema = None if args.json_schema is None else json.dumps(args.json_schema)
    optional = {"--model": args.model, "--max-turns": args.max_turns, "--json-schema": schema}
    yield from (f"{flag}={value}" for flag, value in optional.items() if value)
    yield from args.rest


def _settings(facts: Facts, tools: ToolPolicy) -> Mapping[str, Any]:
    """These outrank the repository's settings, which therefore cannot send the model's requests elsewhere."""
    settings = merge(tools.settings, facts.configuration.settings)
    known, given = KnownSecrets(facts.secrets), settings.get("env", {})
    hidden = {name: known.replace(str(value), facts.secrets.__getitem__) for name, value in given.items()}
    settings["env"] = {name: value for name, value in hidden.items() if not known.within(value)}
    settings["env"] |= {  # Claude Code itself signs in to a cloud
        name: value for name, value in given.items() if name in CLOUD_SECRETS or not known.within(str(value))
    }
    if facts.sandbox.shell:
        settings["env"] = {
            name: text for name, text in settings["env"].items() if not is_kept_from_shell(name, str(text))
        }
    return merge(settings, {"env": facts.model_route.settings_env})
