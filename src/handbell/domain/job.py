"""What the runner says about the job."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, urlsplit

from handbell.domain.platform import Platform


@dataclass(frozen=True, kw_only=True)
class Job:
    platform: Platform
    repository: str
    server_url: str
    api_url: str
    graphql_url: str
    event_name: str
    event_path: Path
    actor: str
    run_id: str
    identity: str  # the same for every run of one workflow, job and matrix entry
    workspace: Path
    temp: Path
    folder: Path  # private to this use of the action, and removed after it
    token: str = field(repr=False)  # the job's own github.token
    environment: Mapping[str, str] = field(repr=False)

    @property
    def host(self) -> str:
        return urlsplit(self.server_url).netloc

    @property
    def repository_url(self) -> str:
        return f"{self.server_url}/{self.repository}"

    @property
    def url(self) -> str:
        return f"{self.repository_url}/actions/runs/{self.run_id}"

    @property
    def downloads(self) -> Path:
        """The one part of the private folder that the agent may read: images, logs, the whole thread."""
        return self.folder / "downloads"

    @property
    def scratch(self) -> Path:
        """The one part of the private folder that a process in the sandbox can write to, such as handbell's git."""
        return self.folder / "scratch"

    def branch_url(self, branch: str) -> str:
        return f"{self.repository_url}/tree/{quote(branch)}"

    def variable(self, name: str) -> str:
        return self.environment.get(name, "").strip()
