"""What the runner says about the job, and how its forge differs from the others."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from urllib.parse import quote, urlsplit

from handbell.domain.thread import Account

Feature = Literal[
    "api_commits",
    "apps",
    "folding",
    "graphql",
    "identity_tokens",
    "mcp_server",
    "permissions",
    "resolving",
    "summaries",
]
COMMAND_FILES = "_runner_file_commands"  # the folder in which the runner keeps those of every step

TOKEN_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")


@dataclass(frozen=True, kw_only=True)
class Platform:
    name: str  # for people to read. Code asks `lacks`, and never compares the name
    lacks: Mapping[Feature, str] = field(default_factory=dict)  # each with the reason, a whole sentence
    folder: str  # of a repository, which holds its `workflows`
    grant: str  # how a job gets a `{permission}`, a whole sentence
    establish_access: str  # what to do when it is not known whether a person may write
    protected_paths: tuple[str, ...] = ()  # what GitHub itself keeps a job's token from changing
    email: str  # of an account, in commits
    branch_page: str  # these three are below the repository's page
    diff_page: str
    file_page: str

    def remedy(self, permission: str) -> str:
        """`permission` is spelled as in a workflow, such as `actions: read`."""
        return self.grant.format(permission=permission)

    def protecting(self, patterns: str) -> str:
        """The workflow's `protected_paths` come last, so that they can take one of the forge's back."""
        return "\n".join(filter(None, (*self.protected_paths, patterns)))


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
    public_url: str = ""  # where it is not `server_url`
    run_page: str = ""  # the number in the address of the run's page, where it is not `run_id`

    @property
    def host(self) -> str:
        return urlsplit(self.server_url).netloc

    @property
    def repository_url(self) -> str:
        return f"{self.server_url}/{self.repository}"

    @property
    def page(self) -> str:
        """The repository's address for people. A runner may reach the forge by an internal one."""
        return f"{self.public_url or self.server_url}/{self.repository}"

    @property
    def url(self) -> str:
        return f"{self.page}/actions/runs/{self.run_page or self.run_id}"

    @property
    def attempt(self) -> str:
        """Names this attempt of the workflow's run."""
        return f"{self.run_id}.{self.variable('GITHUB_RUN_ATTEMPT')}"

    @property
    def is_first_attempt(self) -> bool:
        """Only that is ever skipped: a person who runs a job again wants it run."""
        return self.variable("GITHUB_RUN_ATTEMPT") in ("", "1")

    @property
    def agent_summary(self) -> Path:
        """What the agent's processes get as `GITHUB_STEP_SUMMARY`."""
        return self.folder / "summary.md"

    @property
    def downloads(self) -> Path:
        """The one part of the private folder that the agent may read: images, logs, the whole thread."""
        return self.folder / "downloads"

    @property
    def scratch(self) -> Path:
        """The one part of the private folder that a process in the sandbox can write to, such as handbell's git."""
        return self.folder / "scratch"

    @property
    def hidden(self) -> Path:
        """The part of the private folder that a process in the sandbox cannot see."""
        return self.folder / "sandbox"

    def branch_url(self, branch: str) -> str:
        return f"{self.page}/{self.platform.branch_page.format(branch=quote(branch))}"

    def diff_url(self, number: int) -> str:
        return f"{self.page}/{self.platform.diff_page.format(number=number)}"

    def file_url(self, commit: str, path: str) -> str:
        return f"{self.page}/{self.platform.file_page.format(commit=commit, path=quote(path))}"

    def email(self, account: Account) -> str:
        site, prefix = urlsplit(self.public_url or self.server_url), f"{account.id}+" if account.id else ""
        return self.platform.email.format(
            id_prefix=prefix, login=account.login, host=site.netloc, hostname=site.hostname
        )

    def variable(self, name: str) -> str:
        return self.environment.get(name, "").strip()
