"""The checkout together with the repository that its work goes to."""

from dataclasses import dataclass

from handbell.boot.prefetch import Prefetch
from handbell.checkout.state import Checkout
from handbell.forge.protocol import Forge
from handbell.forge.write_gate import WriteGate
from handbell.git.api_commits import ApiCommitter
from handbell.git.history import History
from handbell.runner.processes import Processes


@dataclass(frozen=True)
class Clone:
    checkout: Checkout
    history: History
    forge: Forge
    is_foreign: bool  # of a repository that is neither the job's nor the one that the event's code comes from
    committer: ApiCommitter | None  # with use_commit_signing

    def run_by(self, processes: Processes) -> "Clone":
        checkout = self.checkout.run_by(processes)
        history = History(checkout.git, self.history.remote, is_shallow=checkout.is_shallow)
        committer = self.committer and self.committer.with_git(checkout.git)
        return Clone(checkout, history, self.forge, self.is_foreign, committer)


def open_clone(
    checkout: Checkout,
    forge: Forge,
    gate: WriteGate,
    *,
    source: str,
    commits_by_api: bool,
    prefetch: Prefetch | None = None,
) -> Clone:
    """`source` is the repository that the event's code comes from, which may be a fork."""
    job, origin = forge.job, checkout.repository.lower()
    is_ours = origin == job.repository.lower()
    is_foreign = not is_ours and origin not in ("", source.lower())
    remote = "origin" if is_ours or is_foreign else f"{job.repository_url}.git"
    if is_foreign:
        forge = forge.of_repository(checkout.repository)
    committer = ApiCommitter(checkout.git, forge, gate, forge.job, remote) if commits_by_api else None
    return Clone(
        checkout,
        History(checkout.git, remote, is_shallow=checkout.is_shallow, prefetch=prefetch),
        forge,
        is_foreign,
        committer,
    )
