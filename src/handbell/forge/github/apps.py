"""The tokens of a GitHub App's installation."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from handbell.forge.github.client import GitHub
from handbell.forge.protocol import Grant


@dataclass(frozen=True)
class GitHubApps:
    github: GitHub

    async def mint(self, permissions: Mapping[str, str]) -> Grant:
        installation = await self.github.get("installation")
        path = f"/app/installations/{installation['id']}/access_tokens"
        body = {"repositories": [self.github.name], "permissions": permissions}
        granted = await self.github.write("POST", path, body, repeatable=True)
        expires = datetime.fromisoformat(granted["expires_at"]).timestamp()
        return Grant(granted["token"], expires - self.github.time_at(time.monotonic()))

    async def revoke(self) -> None:
        await self.github.write("DELETE", "/installation/token")
