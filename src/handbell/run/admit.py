"""Admit: inputs, event, trigger and who may ask. Nothing is written before this passes."""

import asyncio
from collections.abc import AsyncIterator, Collection, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace

from handbell.auth.github import choose_token
from handbell.auth.model import model_secrets
from handbell.auth.tokens import GivenToken, Token, connect_as_job
from handbell.delivery.reply import Reply
from handbell.domain.errors import Problem, Skip
from handbell.domain.event import Event
from handbell.domain.inputs import Inputs
from handbell.domain.thread import Account
from handbell.events.access import Lookups, check_access
from handbell.events.mode import AgentMode, choose_mode
from handbell.events.parse import about_number, parse_event, read_payload
from handbell.events.request import Request
from handbell.events.trigger import mentions_elsewhere
from handbell.forge.connect import connect
from handbell.forge.protocol import Forge
from handbell.run.connection import Connection, look_up_number, open_gate, read_ahead, with_reply
from handbell.run.validation import make_request
from handbell.runner.inputs import base_action_inputs, check_retired, given_inputs, readable_inputs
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
    """The base action reaches GitHub only with a token that the workflow put in the environment."""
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


class ExplainedProblem(Problem):
    """A problem that ends the run before it is admitted, with the comment in which the asker is told of it."""

    def __init__(self, problem: Problem, request: Request, reply: Reply) -> None:
        super().__init__(problem.cause, problem.remedy)
        self.request, self.reply = request, reply


@dataclass(frozen=True)
class Admission:
    services: Services
    request: Request
    unreadable: Collection[str]  # names of inputs
    cleanup: AsyncExitStack

    def choose_token(self) -> Token:
        services = self.services
        token = choose_token(self.request.inputs, services.job, services.http, services.secrets, services.log)
        self.cleanup.push_async_callback(token.revoke)
        return token

    async def check_actors(self, token: Token, forge: Forge) -> list[Account]:
        """Checks with the job's own token, so a refused actor causes no minting. A member's is minted meanwhile."""
        job, request, clients = self.services.job, self.request, [forge]
        if job.token and not token.current:
            clients.insert(0, connect_as_job(self.services.http, job))
            if request.event.actor_is_member:
                minting = asyncio.create_task(token.token())
                # A failure is raised again at the token's next use.
                minting.add_done_callback(lambda task: task.cancelled() or task.exception())

        async def may_write(login: str) -> bool | None:
            for client in clients:
                if (answer := await client.can_write(login)) is not None:
                    return answer
            return None

        lookups = Lookups(may_write, clients[0].find_account, job.platform.establish_access)
        untrusted = await check_access(request.event, request.mode.trigger, request.inputs, lookups)
        for account in untrusted:
            self.services.log.warning(
                f"{account.login} has no write access, and is let in by `allowed_non_write_users`."
            )
        return untrusted

    @asynccontextmanager
    async def explaining_problems(self, token: Token | None = None) -> AsyncIterator[None]:
        """If a person with write access asked, a `Problem` is reported in a comment, with any token that works."""
        try:
            yield
        except Problem as problem:
            if reply := await self._reply(token):
                raise ExplainedProblem(problem, self.request, reply) from problem
            raise

    async def _reply(self, own: Token | None) -> Reply | None:
        services, job, inputs, event = self.services, self.services.job, self.request.inputs, self.request.event
        if not (event.subject and self.request.mode.asker) or inputs.dry_run or "dry_run" in self.unreadable:
            return None
        token: Token = GivenToken(job.token)
        with suppress(Problem, Skip):
            own = own or self.choose_token()
            if await self.check_actors(own, connect(services.http, job, own)):
                return None
            await own.token()
            token = own
        with suppress(Problem):
            forge = connect(services.http, job, token, gate=open_gate(services, token, inputs))
            if token.current and not await self.check_actors(token, forge):
                return Reply(forge, event, services.journal, services.secrets.redact)
        return None
