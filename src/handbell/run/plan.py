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
from handbell.prompt.briefing import Briefing, listing, shown_diff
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
        diff=shown_diff(facts.diff.hunks, configuration.trusted, tools) if facts.diff else {},
        listing=listing(facts.survey.paths, configuration.trusted, tools),
        survey=facts.survey,
        failed_jobs=facts.failed_jobs,
        pull_template=facts.pull_template,
        has_leftovers=facts.has_leftovers,
        sandbox=facts.sandbox,
        may_force=bool(push.lease),
        earlier_review=facts.earlier_review,
        branch=branch,
        images=facts.images,
    )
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
        facts.tool_request,
        forge_lacks=job.platform.lacks,
        unasked_shell=facts.sandbox.shell,
        unconfined_fork=facts.sandbox.fork and not facts.sandbox.applies,
        has_findings=bool(facts.earlier_review and facts.earlier_review.findings),
        unfinished=branch.unfinished if branch else "",
    )
    policy = plan_tools(wanted)
    # A server gets the job's variables that it names, even those that the agent's own environment lacks.
    servers = (replace(server, config=expand(server.config, facts.withheld_variables)) for server in policy.servers)
    return replace(policy, servers=tuple(servers))
