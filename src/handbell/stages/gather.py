"""Gather: all that the plan is made from. Nothing on GitHub changes, and no file of the checkout."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from secrets import token_hex

from handbell.agent.configuration import Configuration, read_configuration
from handbell.auth.model import ModelAccess, choose_model_access
from handbell.domain.plan import FileChange
from handbell.domain.thread import GHOST, Account, Thread
from handbell.forge.github.accounts import viewer
from handbell.forge.github.errors import Forbidden, NotFound
from handbell.forge.github.images import download_images
from handbell.forge.github.refs import default_branch
from handbell.forge.github.reviews import last_reviewed_commit, own_findings
from handbell.prompt.briefing import EarlierReview
from handbell.prompt.discussion import Discussion, read_discussion
from handbell.relay.child_env import Surroundings
from handbell.relay.route import Route
from handbell.relay.server import Relay
from handbell.stages.state import Request, Run
from handbell.workspace.api_commits import ApiCommitter
from handbell.workspace.checkout import Checkout, inspect
from handbell.workspace.git import Git, GitError
from handbell.workspace.revisions import Revisions, choose_revisions
from handbell.workspace.temporary import left_by_earlier_steps


@dataclass(frozen=True, kw_only=True)
class Facts:
    relay: Relay
    route: Route
    model: ModelAccess
    checkout: Checkout | None
    revisions: Revisions | None
    committer: ApiCommitter | None  # with use_commit_signing
    configuration: Configuration
    default_branch: str
    thread: Thread | None
    discussion: Discussion | None
    images: Mapping[str, Path]
    changes: tuple[FileChange, ...] | None
    earlier_review: EarlierReview | None
    readable: tuple[Path, ...]
    nonce: str
    secrets: tuple[str, ...] = field(repr=False)
    server_variables: Mapping[str, str] = field(repr=False)


async def gather(run: Run, request: Request) -> Facts:
    job = run.job
    job.downloads.mkdir()
    surroundings = Surroundings(run, request)
    await surroundings.open()
    checkout, thread, default = await asyncio.gather(_checkout(run, request), _thread(run, request), _default(request))
    discussion = read_discussion(thread, request.event, request.inputs, job.url) if thread else None
    revisions, images, author = await asyncio.gather(
        _revisions(request, checkout, thread, default),
        _images(run, request, discussion),
        _author(run, request, thread),
    )
    configuration, changes, earlier_review = await asyncio.gather(
        read_configuration(run, request, checkout, revisions),
        _changes(revisions, thread),
        _earlier_review(revisions, thread, job.identity),
    )
    model = choose_model_access(request.inputs, job, configuration.settings, run.http, run.log)
    return Facts(
        relay=surroundings.relay,
        route=await surroundings.use(model, author),
        model=model,
        checkout=checkout,
        revisions=revisions,
        committer=_api_committer(run, revisions) if request.inputs.commits_by_api else None,
        configuration=configuration,
        default_branch=default,
        thread=thread,
        discussion=discussion,
        images=images,
        changes=changes,
        earlier_review=earlier_review,
        readable=(job.downloads, *(left_by_earlier_steps(job) if request.mode.comments else ())),
        nonce=token_hex(4),
        secrets=tuple(run.log.redact.secrets),
        server_variables=surroundings.withheld_variables(),
    )


async def _checkout(run: Run, request: Request) -> Checkout | None:
    return await inspect(Git(run.processes, request.root)) if request.root and request.github else None


async def _default(request: Request) -> str:
    """A scheduled run's payload does not name the default branch."""
    return request.event.default_branch or (await default_branch(request.github) if request.github else "")


async def _thread(run: Run, request: Request) -> Thread | None:
    subject = request.event.subject
    if request.thread is None or subject is None:
        return None
    try:
        thread = await asyncio.shield(request.thread)
    except (Forbidden, NotFound) as error:
        if request.mode.comments or subject.pull is None:
            raise
        run.log.notice(f"Earlier reviews are not known to this run. {error}")
        return Thread(number=subject.number, state="open", viewer=GHOST, pull=subject.pull)
    if thread.pull and subject.pull:  # the code as it was when the event happened, like the words
        return replace(thread, pull=replace(thread.pull, head_sha=subject.pull.head_sha))
    return thread


async def _revisions(
    request: Request, checkout: Checkout | None, thread: Thread | None, default: str
) -> Revisions | None:
    return await choose_revisions(request, checkout, thread, default) if checkout else None


async def _images(run: Run, request: Request, discussion: Discussion | None) -> Mapping[str, Path]:
    if not (discussion and request.github and request.event.subject and request.mode.comments):
        return {}
    number, sources = request.event.subject.number, discussion.sources()
    return await download_images(request.github, run.http, run.job, number, sources, run.log.warning)


async def _author(run: Run, request: Request, thread: Thread | None) -> Account | None:
    if not (request.github and run.token):
        return None
    name, number = request.inputs.bot_name, request.inputs.bot_id
    known = run.token.account or (thread.viewer if thread and thread.viewer is not GHOST else None)
    own = known or await viewer(request.github)
    return Account(name or own.login, int(number) if number else own.id if name in ("", own.login) else None)


def _api_committer(run: Run, revisions: Revisions | None) -> ApiCommitter:
    assert revisions
    history, github = revisions.history, revisions.github
    return ApiCommitter(history.git, github, run.ledger, github.job, history.remote)


async def _changes(revisions: Revisions | None, thread: Thread | None) -> tuple[FileChange, ...] | None:
    """From git, since the API stops at 3,000 files. Finding the merge base also makes the agent's own diff work."""
    if not (revisions and revisions.has_pull and thread and thread.pull):
        return None
    merge_base = await revisions.history.merge_base(thread.pull.base_ref, thread.pull.head_sha)
    return await revisions.history.changes(merge_base, thread.pull.head_sha) if merge_base else None


async def _earlier_review(revisions: Revisions | None, thread: Thread | None, job: str) -> EarlierReview | None:
    if not (thread and thread.pull):
        return None
    commit, changes = last_reviewed_commit(thread, job), None
    if commit and revisions and revisions.has_pull:
        with suppress(GitError):  # a force push may have taken that commit away
            changes = await revisions.history.changes_since(commit, thread.pull.head_sha)
    findings = frozenset(finding.posts[0].id for finding in own_findings(thread))
    return EarlierReview(commit=commit, changes=changes, findings=findings) if commit or findings else None
