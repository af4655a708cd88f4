"""Admit: inputs, event, trigger and who may ask. Nothing is written before this passes."""

from collections.abc import Iterable
from contextlib import AsyncExitStack
from dataclasses import replace

from handbell.auth.model import model_secrets
from handbell.auth.tokens import GivenToken, connect_as_job
from handbell.domain.errors import Problem, Skip
from handbell.domain.event import Event
from handbell.domain.inputs import Inputs
from handbell.domain.thread import Account
from handbell.events.mode import AgentMode, choose_mode
from handbell.events.numbered import about_number
from handbell.events.parse import parse_event, read_payload
from handbell.events.request import Request
from handbell.events.trigger import mentions_elsewhere
from handbell.forge.connect import connect
from handbell.run.admission import Admission
from handbell.run.connection import Connection, look_up_number, open_gate, read_ahead, with_reply
from handbell.run.validation import make_request
from handbell.runner.inputs import base_action_inputs, given_inputs, readable_inputs
from handbell.runner.retired import check_retired
from handbell.runner.services import Services


async def admit(services: Services, cleanup: AsyncExitStack) -> tuple[Request, Connection]:
    job, log = services.job, services.log
    given = given_inputs(job.environment)
    inputs, mistakes = readable_inputs(given)
    job_tokens = (job.token, job.variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN"))
    services.secrets.add(*inputs.secrets, *job_tokens, *model_secrets(job.environment))
    if job.variable("HANDBELL_ACTION") == "base":
        _raise_first(mistakes.values())
        return _admit_base_action(services, base_action_inputs(inputs, job))

    retired_warnings, retired_restriction = check_retired(given)
    for warning in retired_warnings:
        log.warning(warning)
    payload = await connect_as_job(services.http, job).translate_event(read_payload(job.event_path))
    event = about_number(parse_event(job.event_name, payload, job.actor), inputs)
    try:
        mode = choose_mode(event, inputs)
    except Skip:
        _raise_first(mistakes.values())
        if mentions_elsewhere(event, payload, inputs.trigger_phrase):
            log.warning(
                f"The agent does not answer a mention in a `{event.name}` event, unless the step has a `prompt`."
            )
        raise
    admission = Admission(services, Request(inputs=inputs, event=event, mode=mode), mistakes, cleanup)
    async with admission.explaining_problems():
        _raise_first([*mistakes.values(), retired_restriction])
        request = make_request(job, log, inputs, event, mode)
        token = admission.choose_token()
    gate = open_gate(services, token, inputs)
    forge = connect(services.http, job, token, gate=gate)
    connection = Connection(token, gate, forge, thread=read_ahead(services, request, token, forge))
    untrusted = await admission.check_actors(token, forge)
    async with admission.explaining_problems(token):
        await token.token()
    if event.is_by_number:
        request, connection = await look_up_number(services, request, connection)
    return replace(request, untrusted_actor=bool(untrusted)), with_reply(services, request, connection)


def _admit_base_action(services: Services, inputs: Inputs) -> tuple[Request, Connection]:
    """The agent alone. It reaches GitHub only with a token that the workflow put in the environment."""
    job = services.job
    if token := job.variable("GH_TOKEN") or job.variable("GITHUB_TOKEN"):
        services.secrets.add(token)
    event = Event(name=job.event_name, actor=Account(job.actor))
    request = make_request(job, services.log, inputs, event, AgentMode("the base action", None, inputs.prompt))
    given = GivenToken(token)
    connection = Connection(given, open_gate(services, given, inputs)) if token else Connection()
    return replace(request, is_base_action=True), connection


def _raise_first(problems: Iterable[Problem | None]) -> None:
    for problem in filter(None, problems):
        raise problem
