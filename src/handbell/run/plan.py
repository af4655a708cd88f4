"""Plan: a pure function from the request and the gathered facts to everything that the agent gets."""

from dataclasses import replace

from handbell.agent.startup import claude_flags, claude_settings, prompt_flags
from handbell.claude.project import expand
from handbell.domain.job import Job
from handbell.domain.plan import Branch, Limits, Plan
from handbell.domain.policy import ToolPolicy
from handbell.events.request import Request
from handbell.policy.tools import plan_tools
from handbell.policy.writes import plan_pushes
from handbell.prompt.briefing import listing, shown_diff
from handbell.prompt.compose import first_message
from handbell.run.gather import Facts


def make_plan(job: Job, request: Request, facts: Facts) -> Plan:
    inputs, mode, configuration, thread = request.inputs, request.mode, facts.configuration, facts.thread
    branch = facts.revisions.branch if facts.revisions else None
    tools = _tools(job, facts, branch)
    push = plan_pushes(
        replace(mode.push_policy(branch, facts.default_branch), plans_only=request.choices.plans_only),
        inputs,
        job.platform,
        facts.sandbox,
        branch,
        thread,
        is_asked=bool(mode.asker),
        untrusted_actor=request.untrusted_actor,
    )
    diff = shown_diff(facts.diff.hunks, configuration.trusted, tools) if facts.diff else {}
    files = listing(facts.briefing.survey.paths, configuration.trusted, tools)
    briefing = replace(facts.briefing, tools=tools, diff=diff, listing=files, may_force=bool(push.lease), branch=branch)
    return Plan(
        tools=tools,
        prompt=first_message(briefing, mode),
        flags=tuple(claude_flags(configuration, tools)),
        file_flags=prompt_flags(job, inputs, configuration.args, tools),
        settings=claude_settings(configuration, tools, facts.secrets, facts.sandbox, facts.model_route.settings_env),
        limits=Limits(configuration.args.max_turns, inputs.timeout_minutes, configuration.script_caps(job)),
        push=push,
        branch=branch,
        sandbox=facts.sandbox,
        wants_structured_output=configuration.args.json_schema is not None,
        bypassed=inputs.bypass_relay,
        overlaid=configuration.trusted.overlaid,
    )


def _tools(job: Job, facts: Facts, branch: Branch | None) -> ToolPolicy:
    wanted = replace(
        facts.tool_request.with_sandbox(facts.sandbox),
        forge_lacks=job.platform.lacks,
        has_findings=bool(facts.briefing.earlier_review and facts.briefing.earlier_review.findings),
        unfinished=branch.unfinished if branch else "",
    )
    policy = plan_tools(wanted)
    # A server gets the job's variables that it names, even those that the agent's own environment lacks.
    servers = (replace(server, config=expand(server.config, facts.withheld_variables)) for server in policy.servers)
    return replace(policy, servers=tuple(servers))
