"""What kind of forge a job runs on, as far as that shows without a request."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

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
