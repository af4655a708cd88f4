"""The calls that are the same on every forge whose REST API is modelled on GitHub's."""

from typing import Generic, TypeVar

from handbell.domain.job import Job
from handbell.domain.thread import Account, Comment
from handbell.forge import accounts, comments
from handbell.forge.client import Client
from handbell.forge.protocol import Forge

C = TypeVar("C", bound=Client)


class RestForge(Forge, Generic[C]):
    def __init__(self, client: C) -> None:
        self.client = client

    @property
    def job(self) -> Job:
        return self.client.job

    @property
    def is_dry_run(self) -> bool:
        return self.client.is_dry_run

    def of_repository(self, repository: str) -> Forge:
        return type(self)(self.client.of_repository(repository))

    def for_tools(self) -> Forge:
        return type(self)(self.client.for_tools())

    async def viewer(self) -> Account:
        return await self.client.viewer()

    async def find_account(self, login: str) -> Account | None:
        return await accounts.find_account(self.client, login)

    async def can_write(self, login: str) -> bool | None:
        return await accounts.can_write(self.client, login)

    async def is_pull(self, number: int) -> bool:
        return bool((await self.client.get(f"issues/{number}")).get("pull_request"))

    async def post_comment(self, number: int, body: str, *, reply_to: int | None = None) -> Comment:
        return await comments.post(self.client, number, body, reply_to=reply_to)

    async def edit_comment(self, comment: Comment, body: str, *, retry: bool = True) -> Comment:
        return await comments.edit(self.client, comment, body, retry=retry)

    async def delete_comment(self, comment: Comment) -> None:
        await comments.delete(self.client, comment)

    async def default_branch(self) -> str:
        return str((await self.client.get(""))["default_branch"])

    async def branch_tip(self, branch: str) -> str | None:
        return await self.ref_tip(f"refs/heads/{branch}")
