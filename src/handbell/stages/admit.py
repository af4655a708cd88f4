"""Admit: inputs, event, trigger and who may ask. Nothing is written before this passes."""

import asyncio
from dataclasses import replace
from functools import partial

from handbell.agent.command import find_claude
from handbell.auth.github import GivenToken, choose_token
from handbell.delivery.reply import Reply
from handbell.domain.errors import Problem
from handbell.domain.event import Event
from handbell.domain.inputs import Inputs
from handbell.domain.thread import Account
from handbell.events.access import Lookups, check_access
from handbell.events.parse import parse_event, read_payload
from handbell.forge.github.accounts import can_write, find_account
from handbell.forge.github.client import GitHub
from handbell.forge.github.threads import fetch_thread
from handbell.modes.agent import AgentMode
from handbell.modes.choose import choose_mode, unused_inputs
from handbell.modes.mode import Mode
from handbell.runner.inputs import base_action_inputs, given_inputs, parse_inputs
from handbell.runner.retired import check_retired
from handbell.stages import later
from handbell.stages.state import Request, Run
from handbell.stages.validation import early_model_access, validate
from handbell.workspace.checkout import find_directory, find_root


async def admit(run: Run) -> Request:
    job, log = run.job, run.log
    given = given_inputs(job.environment)
    inputs = parse_inputs(given)
    for secret in (*inputs.secrets, job.token, job.variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN")):
        log.mask(secret)
    if job.variable("HANDBELL_ACTION") == "base":
        return _admit_base_action(run, base_action_inputs(inputs, job))

    retired_warnings, retired_restriction = check_retired(given)
    for warning in retired_warnings:
        log.warning(warning)
    event = parse_event(job.event_name, read_payload(job.event_path), job.actor)
    mode = choose_mode(event, inputs)
    if retired_restriction:
        raise retired_restriction
    request = _request(run, inputs, event, mode)

    run.token = choose_token(inputs, job, run.http, log)
    later.preload()
    github = GitHub(run.http, job, run.token, withhold=run.ledger.add if inputs.dry_run else None)
    strangers = await _check_actors(run, request, github)
    await run.token.token()
    return _with_thread(run, replace(request, github=github, untrusted_actor=bool(strangers)))


def _admit_base_action(run: Run, inputs: Inputs) -> Request:
    """The agent alone. It reaches GitHub only with a token that the workflow put in the environment."""
    if token := run.job.variable("GH_TOKEN") or run.job.variable("GITHUB_TOKEN"):
        run.log.mask(token)
        run.token = GivenToken(token)
    event = Event(name=run.job.event_name, actor=Account(run.job.actor))
    request = _request(run, inputs, event, AgentMode("the base action", None, inputs.prompt))
    later.preload()
    return replace(request, is_base_action=True)


def _request(run: Run, inputs: Inputs, event: Event, mode: Mode) -> Request:
    job = run.job
    run.log.info(f"Mode: {mode.name}, because of {mode.why}.")
    directory = find_directory(job, inputs.working_directory)
    root = find_root(job, directory)
    if root is None and (mode.comments or inputs.commits_by_api):
        raise Problem(
            f"There is no git checkout in {directory}.",
            "Add an `actions/checkout` step before this one; if it has a `path`, give that as `working_directory`.",
        )
    args = validate(run.job, inputs, event)
    for warning in (*args.warnings, *unused_inputs(mode, event, inputs)):
        run.log.warning(warning)
    return Request(
        inputs=inputs,
        args=args,
        event=event,
        mode=mode,
        model=early_model_access(run, inputs, args, directory),
        claude=find_claude(inputs.path_to_claude_code_executable, job),
        directory=directory,
        root=root,
    )


async def _check_actors(run: Run, request: Request, github: GitHub) -> list[Account]:
    """Asks with the job's own token, so that a refusal mints nothing and a member's token is minted meanwhile."""
    assert run.token
    clients = [github]
    if run.job.token and not run.token.current:
        clients.insert(0, GitHub(run.http, run.job, GivenToken(run.job.token)))
        if request.event.actor_is_member:
            minting = asyncio.create_task(run.token.token())
            minting.add_done_callback(lambda task: task.cancelled() or task.exception())  # met again at its next use

    async def may_write(login: str) -> bool:
        for client in clients:
            if (answer := await can_write(client, login)) is not None:
                return answer
        return False

    lookups = Lookups(may_write, partial(find_account, clients[0]))
    strangers = await check_access(request.event, request.mode.trigger, request.inputs, lookups)
    for stranger in strangers:
        run.log.warning(f"{stranger.login} has no write access, and is let in by `allowed_non_write_users`.")
    return strangers


def _with_thread(run: Run, request: Request) -> Request:
    subject, mode, github = request.event.subject, request.mode, request.github
    if subject is None or github is None:
        return request
    # An answer to a person's comment is never overwritten by the answer to the next.
    is_sticky = request.inputs.use_sticky_comment and not (mode.trigger and request.event.post)
    reply = Reply(github, request.event, run.journal, run.log.redact, run.job.identity if is_sticky else "")
    if not (mode.comments or subject.is_pull or is_sticky):
        return replace(request, reply=reply)
    fetching = asyncio.create_task(fetch_thread(github, subject.number, is_pull=subject.is_pull))
    if is_sticky:
        reply.adopt(fetching)
    return replace(request, reply=reply, thread=fetching)
