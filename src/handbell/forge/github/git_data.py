"""The Git Data API. GitHub signs a commit that names no author or committer."""

import base64
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import quote

from handbell.domain.errors import Problem
from handbell.forge.errors import Forbidden, NotFound
from handbell.forge.github.client import GitHub
from handbell.forge.protocol import TreeEntry

_TYPES = {"160000": "commit"}  # by mode; any other is a blob's
_NEEDS_WORKFLOWS = (
    "A change to a workflow file needs an app's token with `workflows: write` in `additional_permissions`, "
    "or a personal token with the `workflow` scope."
)


@dataclass(frozen=True)
class GitHubGitData:
    github: GitHub

    async def ref_tip(self, ref: str) -> str | None:
        found = await self.github.find(f"git/ref/{quote(ref.removeprefix('refs/'))}")
        return found["object"]["sha"] if found else None

    async def has_commit(self, sha: str) -> bool:
        return await self.github.find(f"git/commits/{sha}") is not None

    async def upload_blob(self, content: bytes) -> None:
        await self._create("blobs", {"content": base64.b64encode(content).decode(), "encoding": "base64"})

    async def create_commit(
        self, parent: str, base_tree: str, entries: Sequence[TreeEntry], message: str
    ) -> tuple[str, bool]:
        # Deletions first, so that a file can take the place of a folder.
        ordered = sorted(entries, key=lambda entry: entry.sha is not None)
        listed = [asdict(entry) | {"type": _TYPES.get(entry.mode, "blob")} for entry in ordered]
        try:
            tree = await self._create("trees", {"base_tree": base_tree, "tree": listed})
        except (Forbidden, NotFound) as error:  # GitHub's answer does not say that this is why
            if any(entry.path.startswith(".github/workflows/") for entry in entries):
                raise Problem(error.cause, _NEEDS_WORKFLOWS) from error
            raise
        created = await self._create("commits", {"message": message, "tree": tree["sha"], "parents": [parent]})
        return created["sha"], created["verification"]["verified"]

    async def move_branch(self, branch: str, tip: str | None, sha: str) -> None:
        async def find_existing() -> str | None:
            return sha if await self.ref_tip(f"refs/heads/{branch}") == sha else None

        if not tip:
            await self.github.write(
                "POST", "git/refs", {"ref": f"refs/heads/{branch}", "sha": sha}, find_existing=find_existing
            )
        elif tip != sha:
            await self.github.write("PATCH", f"git/refs/heads/{quote(branch)}", {"sha": sha, "force": False})

    async def _create(self, kind: str, body: dict[str, Any]) -> Any:
        return await self.github.write("POST", f"git/{kind}", body, repeatable=True)
