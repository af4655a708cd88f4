"""Establishes that those behind the event may ask, and tells one who may why the workflow cannot run."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass

from handbell.auth.github import choose_token
from handbell.auth.tokens import GivenToken, Token, connect_as_job
from handbell.connection import open_gate
from handbell.delivery.debts import Debts, OwedComment
from handbell.delivery.reply import Reply
from handbell.domain.errors import Problem, Skip
from handbell.domain.event import Event
from handbell.domain.inputs import Inputs
from handbell.domain.thread import Account
from handbell.events.access import Lookups, check_access
from handbell.forge.connect import connect
from handbell.forge.protocol import Forge
from handbell.mode import Mode
from handbell.runner.services import Services


@dataclass(frozen=True)
class Admission:
    services: Services
    debts: Debts
    inputs: Inputs
    event: Event
    mode: Mode
    unreadable: Collection[str]  # names of inputs

    async def check_actors(self, token: Token, forge: Forge) -> list[Account]:
        """Asks with the job's own token, so that a refusal mints nothing and a member's token is minted meanwhile."""
        job, clients = self.services.job, [forge]
        if job.token and not token.current:
            clients.insert(0, connect_as_job(self.services.http, job))
            if self.event.actor_is_member:
                minting = asyncio.create_task(token.token())
                # A failure is raised again at the token's next use.
                minting.add_done_callback(lambda task: task.cancelled() or task.exception())

        async def may_write(login: str) -> bool | None:
            for client in clients:
                if (answer := await client.can_write(login)) is not None:
                    return answer
            return None

        lookups = Lookups(may_write, clients[0].find_account, job.platform.establish_access)
        untrusted = await check_access(self.event, self.mode.trigger, self.inputs, lookups)
        for account in untrusted:
            self.services.log.warning(
                f"{account.login} has no write access, and is let in by `allowed_non_write_users`."
            )
        return untrusted

    @asynccontextmanager
    async def explaining_problems(self) -> AsyncIterator[None]:
        """A person with write access who asked is told of a `Problem` in a comment, by any token that works."""
        try:
            yield
        except Problem:
            await self._owe_comment()
            raise

    async def _owe_comment(self) -> None:
        services, job, inputs, subject = self.services, self.services.job, self.inputs, self.event.subject
        if not (subject and self.mode.asker) or inputs.dry_run or "dry_run" in self.unreadable:
            return
        token: Token = GivenToken(job.token)
        with suppress(Problem, Skip):
            own = self.debts.token = self.debts.token or choose_token(
                inputs, job, services.http, services.secrets, services.log
            )
            if await self.check_actors(own, connect(services.http, job, own)):
                return
            await own.token()
            token = own
        with suppress(Problem):
            forge = connect(services.http, job, token, gate=open_gate(services, token, inputs))
            if token.current and not await self.check_actors(token, forge):
                reply = Reply(forge, self.event, services.journal, services.secrets.redact)
                self.debts.comment = OwedComment(reply, subject, self.mode, inputs, is_required=False)
