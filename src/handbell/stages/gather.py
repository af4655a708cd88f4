"""Gather: all that the plan is made from. Nothing on GitHub changes, and no file of the checkout."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from secrets import token_hex

from handbell.agent.configuration import Configuration, read_configuration, read_trusted
from handbell.auth.model import ModelAccess, choose_model_access
from handbell.delivery.debts import Debts, OwedReview
from handbell.domain.errors import Skip
from handbell.domain.job import Job
from handbell.domain.sandbox import SandboxPolicy
from handbell.domain.thread import GHOST, Account, PullRequest, Thread
from handbell.forge.errors import Forbidden, NotFound
from handbell.forge.reviews import last_reviewed_commit, own_findings
from handbell.forge.summaries import finished_on
from handbell.mode import command_name
from handbell.policy.tools import ToolRequest
from handbell.prompt.briefing import EarlierReview
from handbell.prompt.discussion import Discussion, read_discussion
from handbell.relay.child_env import start_relay, withheld_variables
from handbell.relay.route import Route
from handbell.relay.server import Relay
from handbell.request import Request
from handbell.runner.services import Services
from handbell.sandbox.processes import Processes
from handbell.stages.admit import Connection
from handbell.stages.enclose import Enclosing
from handbell.workspace.checkout import Checkout, inspect
from handbell.workspace.clone import Clone, open_clone
from handbell.workspace.git import Git, GitError
from handbell.workspace.history import History
from handbell.workspace.pull_diff import PullDiff, read_diff
from handbell.workspace.pull_template import read_pull_template
from handbell.workspace.revisions import Revisions, choose_revisions
from handbell.workspace.temporary import left_by_earlier_steps


@dataclass(frozen=True, kw_only=True)
class Facts:
    model: ModelAccess
    model_route: Route
    author: Account | None  # of commits
    revisions: Revisions | None
    configuration: Configuration
    default_branch: str
    thread: Thread | None
    discussion: Discussion | None
    images: Mapping[str, Path]
    diff: PullDiff | None
    pull_template: str
    has_leftovers: bool  # of earlier steps, in the checkout
    earlier_review: EarlierReview | None
    tool_request: ToolRequest
    sandbox: SandboxPolicy  # as it has been built
    nonce: str
    secrets: Mapping[str, str] = field(repr=False)  # each with its placeholder
    withheld_variables: Mapping[str, str] = field(repr=False)


@dataclass(frozen=True)
class Local:
    """The services on the runner itself."""

    relay: Relay
    processes: Processes
    clone: Clone | None
    enclosing: Enclosing


async def gather(services: Services, debts: Debts, request: Request, connection: Connection) -> tuple[Facts, Local]:
    job = services.job
    job.downloads.mkdir()
    relay, processes = await start_relay(services, request, connection.token, connection.gate, debts.cleanup)
    debts.processes = processes
    enclosing = Enclosing(services, request, relay, processes, debts.cleanup)
    await enclosing.prepare()

    checkout, thread, default = await asyncio.gather(
        _checkout(processes, request, connection),
        _thread(services, request, connection),
        _default_branch(request, connection),
    )
    pull = thread.pull if thread else None
    debts.comment = debts.comment and replace(debts.comment, thread=thread)
    if connection.forge and thread and pull:
        debts.review = OwedReview(connection.forge, thread, pull.head_sha)
    clone = _clone(services, request, connection, checkout, pull)
    discussion = read_discussion(thread, request.event, request.inputs, job) if thread else None

    revisions, images, author = await asyncio.gather(
        _revisions(request, clone, thread, default),
        _images(services, request, connection, discussion),
        _author(request, connection, thread),
    )
    if services.prefetch:  # if it was not needed. It holds the job's token
        services.prefetch.stop()
    history = clone.history if clone and revisions and revisions.has_pull else None
    trusted, diff, hosts, pull_template = await asyncio.gather(
        read_trusted(job, request, clone, revisions, pull),
        _diff(request, history, revisions, pull),
        enclosing.find_hosts(checkout, revisions),
        _pull_template(request, clone, revisions),
    )
    if debts.review and diff and diff.fingerprint:
        debts.review = replace(debts.review, diff=diff.fingerprint)
        last = finished_on(debts.review.thread, job.identity, job.attempt, diff.fingerprint)
        if last and request.may_skip(job):
            raise Skip("unchanged", "The diff is as it was when this job last finished.", findings=last.findings)
    earlier_review = await _earlier_review(history, thread, job.identity)  # after the diff, since both may fetch
    configuration = await read_configuration(job, processes, request, trusted, services.log.redact)
    model = choose_model_access(request.inputs, job, configuration.settings, services.http, services.log)
    tool_request, fork = _tool_request(job, request, configuration), bool(pull and pull.is_fork)
    sandbox = await enclosing.build(tool_request, configuration, checkout, hosts, fork=fork, model=model)
    facts = Facts(
        model=model,
        model_route=relay.model_route(model, private=sandbox.applies),
        author=author,
        revisions=revisions,
        configuration=configuration,
        default_branch=default,
        thread=thread,
        discussion=discussion,
        images=images,
        diff=diff,
        pull_template=pull_template,
        has_leftovers=bool(checkout and (checkout.modified or checkout.untracked)),
        earlier_review=earlier_review,
        tool_request=tool_request,
        sandbox=sandbox,
        nonce=token_hex(4),
        secrets={secret: relay.placeholders.of(secret) for secret in services.log.redact.secrets},
        withheld_variables=withheld_variables(services, processes.env),
    )
    return facts, Local(relay, processes, clone, enclosing)


def _tool_request(job: Job, request: Request, configuration: Configuration) -> ToolRequest:
    return ToolRequest.of(
        request.inputs,
        request.event,
        args=configuration.args,
        settings=configuration.settings,
        project=configuration.project,
        servers=configuration.servers,
        tag_mode=request.mode.gives_tools,
        command=command_name(request.mode.command_line),
        custom_tools=tuple(tool.name for tool in configuration.custom_tools),
        builtin_servers=not request.is_base_action,
        readable=(job.downloads, *(left_by_earlier_steps(job) if request.mode.gives_context else ())),
    )


async def _checkout(processes: Processes, request: Request, connection: Connection) -> Checkout | None:
    return await inspect(Git(processes, request.root)) if request.root and connection.forge else None


async def _default_branch(request: Request, connection: Connection) -> str:
    """A scheduled run's payload does not name it."""
    if request.event.default_branch or not connection.forge:
        return request.event.default_branch
    return await connection.forge.default_branch()


async def _thread(services: Services, request: Request, connection: Connection) -> Thread | None:
    subject = request.event.subject
    if connection.thread is None or subject is None:
        return None
    try:
        thread = await asyncio.shield(connection.thread)
    except (Forbidden, NotFound) as error:
        if request.mode.gives_context or subject.pull is None:
            raise
        services.log.notice(f"Earlier reviews are not known to this run. {error}")
        return Thread(number=subject.number, state="open", viewer=GHOST, pull=subject.pull)
    if thread.pull and subject.pull:  # the code as it was when the event happened, like the words
        return replace(thread, pull=replace(thread.pull, head_sha=subject.pull.head_sha))
    return thread


def _clone(
    services: Services, request: Request, connection: Connection, checkout: Checkout | None, pull: PullRequest | None
) -> Clone | None:
    if not (checkout and connection.forge and connection.gate):
        return None
    code = pull or request.event.upstream
    source, by_api = code.head_repository if code else "", request.inputs.commits_by_api
    return open_clone(
        checkout, connection.forge, connection.gate, source=source, commits_by_api=by_api, prefetch=services.prefetch
    )


async def _revisions(request: Request, clone: Clone | None, thread: Thread | None, default: str) -> Revisions | None:
    if clone is None:
        return None
    needs_branch = request.mode.has_working_branch
    return await choose_revisions(clone, request.event, request.inputs, thread, default, needs_branch=needs_branch)


async def _images(
    services: Services, request: Request, connection: Connection, discussion: Discussion | None
) -> Mapping[str, Path]:
    if not (discussion and connection.forge and request.event.subject and request.mode.gives_context):
        return {}
    number, sources = request.event.subject.number, discussion.sources()
    return await connection.forge.download_images(number, sources, services.log.warning)


async def _author(request: Request, connection: Connection, thread: Thread | None) -> Account | None:
    if not (connection.forge and connection.token):
        return None
    known = thread.viewer if thread and thread.viewer is not GHOST else None
    own = connection.token.account or known or await connection.forge.viewer()
    name, number = request.inputs.bot_name or own.login, request.inputs.bot_id
    if number:
        return Account(name, int(number))
    return Account(name, own.id if name == own.login else None)


async def _diff(
    request: Request, history: History | None, revisions: Revisions | None, pull: PullRequest | None
) -> PullDiff | None:
    if not (history and revisions and pull):
        return None
    hunks_by = revisions.trusted if request.mode.gives_context else ""
    is_remembered = request.inputs.skip_unchanged and request.is_summary
    return await read_diff(history, pull, hunks_by=hunks_by, with_fingerprint=is_remembered)


async def _pull_template(request: Request, clone: Clone | None, revisions: Revisions | None) -> str:
    inputs = request.inputs
    may_open = inputs.create_pull_request != "false" or inputs.prompt or inputs.instructions
    if not (clone and revisions and revisions.branch and revisions.branch.is_own and may_open):
        return ""
    return await read_pull_template(clone.checkout.git, revisions.trusted or revisions.start)


async def _earlier_review(history: History | None, thread: Thread | None, job: str) -> EarlierReview | None:
    if not (thread and thread.pull):
        return None
    commit, changes = last_reviewed_commit(thread, job), None
    if commit and history:
        with suppress(GitError):  # a force push may have taken that commit away
            changes = await history.changes_since(commit, thread.pull.head_sha, base=thread.pull.base_ref)
    findings = frozenset(finding.posts[0].id for finding in own_findings(thread))
    return EarlierReview(commit=commit, changes=changes, findings=findings) if commit or findings else None
