"""A GitHub token is either given and left alone, or minted, renewed and revoked."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol

import httpx2

from handbell.domain.errors import Problem, Skip
from handbell.domain.job import Job
from handbell.domain.thread import Account
from handbell.forge.connect import connect
from handbell.forge.errors import ForgeError
from handbell.forge.protocol import Credential, Forge, Grant
from handbell.runner.services import Services

RENEW_AT = 0.9  # of a token's life
REVOKE_SECONDS = 5
SETTLING_SECONDS = 5  # GitHub may reject a token this new, which has yet to reach all its servers


class Token(Credential, Protocol):
    current: str  # empty until one is minted
    account: Account | None  # when it is known without asking GitHub

    async def revoke(self) -> None:
        """Ends every token that this run minted. Never raises."""


@dataclass
class GivenToken:
    current: str = field(repr=False)
    account: Account | None = None

    async def token(self) -> str:
        return self.current

    async def renew(self, rejected: str) -> bool:
        return False

    async def revoke(self) -> None:
        """Only its owner may revoke it."""


def connect_as_job(http: httpx2.AsyncClient, job: Job, *, strict: bool = False) -> Forge:
    """With the job's own token and no gate, for reading."""
    return connect(http, job, GivenToken(job.token), strict=strict)


class MintedToken:
    """Minted at first use, and again when it grows old or is rejected."""

    def __init__(self, mint: Callable[[], Awaitable[Grant]], services: Services, account: Account | None = None):
        self.current = ""
        self.account = account
        self._mint = mint
        self._services = services
        self._renew_at = math.inf
        self._settled_at = 0.0
        self._minting: asyncio.Task[None] | None = None
        self._minted: list[str] = []
        self._closed = False

    async def token(self) -> str:
        if not self.current:
            await self._replace()
        elif time.monotonic() >= self._renew_at:
            # Only one caller waits. If it fails, the old token serves until GitHub rejects it.
            self._renew_at = math.inf
            with suppress(Problem):
                await self._replace()
        return self.current

    async def renew(self, rejected: str) -> bool:
        if rejected == self.current and not self._closed:
            was_settling = time.monotonic() < self._settled_at
            await self._replace()
            if was_settling:  # a new one would be rejected too, if it were used at once
                await asyncio.sleep(SETTLING_SECONDS / 2)
        return rejected != self.current

    async def revoke(self) -> None:
        self._closed = True
        with suppress(TimeoutError):
            async with asyncio.timeout(REVOKE_SECONDS):
                await asyncio.gather(self._revoke_minted(), self._revoke_when_minted())

    async def _replace(self) -> None:
        # Callers share one request. If the very first fails it is not repeated, which would only delay the error.
        if self._minting is None or (self._minting.done() and self.current):
            self._minting = asyncio.create_task(self._mint_and_keep())
        # The request outlives a cancelled caller, since a token can be revoked only if it has arrived.
        await asyncio.shield(self._minting)

    async def _mint_and_keep(self) -> None:
        if self._closed:
            raise Problem("The run is over, so it gets no new GitHub token.")
        try:
            grant = await self._mint()
        except ForgeError as error:  # as a plain Problem, so that the request that needed a token does not retry
            raise Problem(error.cause, error.remedy) from error
        except Skip as skip:
            if not self.current:
                raise
            raise Problem("The GitHub token could not be renewed.", str(skip)) from skip
        self._services.secrets.add(grant.token)
        self._minted.append(grant.token)
        self.current = grant.token
        self._settled_at = time.monotonic() + SETTLING_SECONDS
        self._renew_at = time.monotonic() + grant.lifetime * RENEW_AT

    async def _revoke_when_minted(self) -> None:
        if self._minting:
            await asyncio.gather(self._minting, return_exceptions=True)
            await self._revoke_minted()

    async def _revoke_minted(self) -> None:
        tokens, self._minted = self._minted, []
        forges = (connect(self._services.http, self._services.job, GivenToken(token)) for token in tokens)
        await asyncio.gather(*(forge.revoke_token() for forge in forges), return_exceptions=True)
