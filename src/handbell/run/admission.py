"""Establishes that those behind the event may ask, and tells one who may why the workflow cannot run."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass

from handbell.auth.github import choose_token
from handbell.auth.tokens import GivenToken, Token, connect_as_job
from handbell.delivery.reply import Reply
from handbell.domain.errors import Problem, Skip
from handbell.domain.thread import Account
from handbell.events.access import Lookups, check_access
from handbell.events.request import Request
from handbell.forge.connect import connect
from handbell.forge.protocol import Forge
from handbell.run.connection import open_gate
from handbell.runner.services import Services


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
        """Asks with the job's own token, so that a refusal mints nothing and a member's token is minted meanwhile."""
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
        """A person with write access who asked is told of a `Problem` in a comment, by any token that works."""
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
