"""Gather: reads everything that the plan is made from. It changes nothing on the forge and no file of the checkout."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from secrets import token_hex

from handbell.auth.model import ModelAccess, choose_model_access
from handbell.checkout.clone import Clone, is_fork_code, open_clone
from handbell.checkout.pull_diff import PullDiff, read_diff
from handbell.checkout.revisions import Revisions, choose_revisions
from handbell.checkout.state import Checkout, inspect
from handbell.checkout.survey import Survey, read_pull_template, survey
from handbell.checkout.temporary import left_by_earlier_steps
from handbell.conversation.commands import apply_commands, possible_commands
from handbell.delivery.deliverables import ReviewTarget
from handbell.domain.checks import FailedJob
from handbell.domain.errors import Skip
from handbell.domain.job import Job
from handbell.domain.policy import SandboxPolicy
from handbell.domain.thread import GHOST, Account, PullRequest, Thread
from handbell.domain.tool import Tool
from handbell.events.request import Request, command_name
from handbell.forge.ci_logs import failed_jobs
from handbell.forge.errors import Forbidden, NotFound
from handbell.forge.reviews import finished_on, last_reviewed_commit, own_findings
from handbell.git.command import Git, GitError
from handbell.policy.tool_request import ToolRequest
from handbell.prompt.briefing import Briefing, EarlierReview
from handbell.prompt.discussion import Discussion, read_discussion
from handbell.relay.route import Route, to_model
from handbell.relay.server import Relay
from handbell.run.connection import Connection, ci_readers
from handbell.run.relay import start_relay
from handbell.runner.processes import Processes
from handbell.runner.services import Services
from handbell.sandbox.environment import withhold_variables
from handbell.sandbox.setup import Sandbox, SandboxSetup
from handbell.trusted.configuration import TOOLS_FOLDER, Configuration, read_configuration, read_trusted
from handbell.trusted.revision import Trusted


@dataclass(frozen=True, kw_only=True)
class Facts:
    model: ModelAccess
    model_route: Route
    author: Account | None  # of commits
    revisions: Revisions | None
    configuration: Configuration
    custom_tools: Callable[[Processes], list[Tool]]
    default_branch: str
    thread: Thread | None
    review: ReviewTarget | None
    diff: PullDiff | None
    briefing: Briefing  # without the parts that depend on the plan
    tool_request: ToolRequest
    sandbox: SandboxPolicy  # as it has been built
    secrets: Mapping[str, str] = field(repr=False)  # each with its placeholder
    withheld_variables: Mapping[str, str] = field(repr=False)


@dataclass(frozen=True)
class Runtime:
    """What `gather` has started on the runner. Its processes are not confined yet, so only `apply` gets it."""

    relay: Relay
    processes: Processes
    clone: Clone | None
    sandbox: Sandbox | None


async def gather(
    services: Services, request: Request, connection: Connection, cleanup: AsyncExitStack
) -> tuple[Request, Facts, Runtime]:
    """Also applies handbell's slash commands to the request, which needs to know the repository's own commands."""
    job, forge, read = services.job, connection.forge, FactReader(services, request, connection)
    job.downloads.mkdir()
    relay, processes, sandbox_env = await start_relay(services, request, connection.token, connection.gate, cleanup)
    if services.prefetch:  # before it would be killed with the other children, and leave its locks
        cleanup.callback(services.prefetch.stop)
    setup = SandboxSetup(services, request, relay, sandbox_env, cleanup)
    await setup.prepare()

    checkout, thread, default = await asyncio.gather(read.checkout(processes), read.thread(), read.default_branch())
    pull = thread.pull if thread else None
    failed_jobs = asyncio.create_task(read.failed_jobs(pull))
    cleanup.callback(failed_jobs.cancel)
    clone = read.clone(checkout, pull)
    discussion = read_discussion(thread, request.event, request.inputs, job) if thread else None

    fork = await is_fork_code(job, request.event, pull, clone)
    revisions, images, author = await asyncio.gather(
        read.revisions(clone, thread, default, fork=fork), read.images(discussion), read.author(thread)
    )
    if services.prefetch:  # it still runs if it was not needed, and holds the job's token
        services.prefetch.stop()

    trusted, diff, registries, pull_template, survey = await asyncio.gather(
        read_trusted(job, request, clone, revisions, pull, possible_commands(request)),
        read.diff(clone, revisions, pull),
        setup.registries(checkout, revisions, fork=fork),
        read.pull_template(clone, revisions),
        read.survey(clone, revisions, processes),
    )
    fingerprint = diff.fingerprint if diff else ""
    if thread and fingerprint:
        read.skip_if_unchanged(thread, fingerprint)
    earlier_review = await read.earlier_review(clone, revisions, thread)  # after the diff, since both may fetch

    configuration, custom_tools = await asyncio.gather(
        read_configuration(job, processes, request, trusted), read.custom_tools(trusted, processes)
    )
    request, configuration = apply_commands(request, configuration, thread)
    model = choose_model_access(services, request.inputs, configuration.settings)
    tools = tool_request(job, request, configuration, custom_tools(processes))
    sandbox, built = await setup.build(tools, configuration, checkout, registries, fork=fork, model=model)
    sandbox, withheld = await withhold_variables(
        services, sandbox, processes.env, configuration.settings, checkout, revisions
    )
    settings_env = configuration.all_settings.get("env", {})
    briefing = Briefing(
        job=job,
        inputs=request.inputs,
        event=request.event,
        nonce=token_hex(4),
        discussion=discussion,
        images=images,
        state=thread.state if thread else "open",
        pull=pull,
        changes=diff.files if diff else None,
        survey=survey,
        failed_jobs=await failed_jobs,
        pull_template=pull_template,
        has_leftovers=bool(checkout and (checkout.modified or checkout.untracked)),
        earlier_review=earlier_review,
        sandbox=sandbox,
    )
    facts = Facts(
        model=model,
        model_route=to_model(relay, model, cleanup, in_sandbox=sandbox.applies, settings_env=settings_env),
        author=author,
        revisions=revisions,
        configuration=configuration,
        custom_tools=custom_tools,
        default_branch=default,
        thread=thread,
        review=ReviewTarget(forge, thread, pull.head_sha, fingerprint) if forge and thread and pull else None,
        diff=diff,
        briefing=briefing,
        tool_request=tools,
        sandbox=sandbox,
        secrets={secret: services.secrets.placeholders.of(secret) for secret in services.secrets.credentials},
        withheld_variables=withheld,
    )
    return request, facts, Runtime(relay, processes, clone, built)


@dataclass(frozen=True)
class FactReader:
    """Each method returns nothing where the run has no such thing, or no use for it."""

    services: Services
    request: Request
    connection: Connection

    async def checkout(self, processes: Processes) -> Checkout | None:
        root = self.request.root
        return await inspect(Git(processes, root)) if root and self.connection.forge else None

    async def default_branch(self) -> str:
        """A scheduled run's payload does not name the default branch."""
        named, forge = self.request.event.default_branch, self.connection.forge
        return named if named or not forge else await forge.default_branch()

    async def thread(self) -> Thread | None:
        subject = self.request.event.subject
        if self.connection.thread is None or subject is None:
            return None
        try:
            thread = await asyncio.shield(self.connection.thread)
        except (Forbidden, NotFound) as error:
            if self.request.mode.gives_context or subject.pull is None:
                raise
            self.services.log.notice(f"Earlier reviews are not known to this run. {error}")
            return Thread(number=subject.number, state="open", viewer=GHOST, pull=subject.pull)
        if thread.pull and subject.pull:  # use the code as it was at the event, as is done for the text
            return replace(thread, pull=replace(thread.pull, head_sha=subject.pull.head_sha))
        return thread

    def clone(self, checkout: Checkout | None, pull: PullRequest | None) -> Clone | None:
        forge, gate = self.connection.forge, self.connection.gate
        if not (checkout and forge and gate):
            return None
        code = pull or self.request.event.upstream
        source, by_api = code.head_repository if code else "", self.request.inputs.commits_by_api
        return open_clone(checkout, forge, gate, source=source, commits_by_api=by_api, prefetch=self.services.prefetch)

    async def revisions(
        self, clone: Clone | None, thread: Thread | None, default: str, *, fork: bool
    ) -> Revisions | None:
        if clone is None:
            return None
        request, needs_branch = self.request, self.request.mode.has_working_branch
        return await choose_revisions(
            clone, request.event, request.inputs, thread, default, needs_branch=needs_branch, fork=fork
        )

    async def images(self, discussion: Discussion | None) -> Mapping[str, Path]:
        forge, subject = self.connection.forge, self.request.event.subject
        if not (discussion and forge and subject and self.request.mode.gives_context):
            return {}
        return await forge.download_images(subject.number, discussion.sources(), self.services.log.warning)

    async def author(self, thread: Thread | None) -> Account | None:
        forge, token, inputs = self.connection.forge, self.connection.token, self.request.inputs
        if not (forge and token):
            return None
        known = thread.viewer if thread and thread.viewer is not GHOST else None
        own = token.account or known or await forge.viewer()
        name = inputs.bot_name or own.login
        if inputs.bot_id:
            return Account(name, int(inputs.bot_id))
        return Account(name, own.id if name == own.login else None)

    async def diff(self, clone: Clone | None, revisions: Revisions | None, pull: PullRequest | None) -> PullDiff | None:
        """The pull request's diff, or on a follow-up what the branch has changed so far."""
        if not (clone and revisions):
            return None
        if pull and revisions.has_pull:
            base, head = pull.base_ref, pull.head_sha
        elif revisions.branch and revisions.branch.tip and self.request.mode.gives_context:
            base, head = revisions.branch.base, revisions.branch.tip
        else:
            return None
        hunks_by = revisions.trusted if self.request.mode.gives_context else ""
        is_remembered = self.request.inputs.skip_unchanged and self.request.is_summary
        return await read_diff(clone.history, base, head, hunks_by=hunks_by, with_fingerprint=is_remembered)

    async def survey(self, clone: Clone | None, revisions: Revisions | None, processes: Processes) -> Survey:
        if not (clone and revisions and self.request.mode.gives_context):
            return Survey()
        trusted = revisions.trusted or revisions.start
        return await survey(clone.checkout.git, revisions.start, trusted, processes.env.get("PATH"))

    async def failed_jobs(self, pull: PullRequest | None) -> Sequence[FailedJob]:
        """Read only when a person asks, since after a push the build has only just begun."""
        forge, services = self.connection.forge, self.services
        if not (forge and pull and pull.is_open and self.request.mode.trigger):
            return ()
        return await failed_jobs(ci_readers(services, self.request, forge), pull.head_sha, services.secrets.redact)

    async def pull_template(self, clone: Clone | None, revisions: Revisions | None) -> str:
        inputs = self.request.inputs
        may_open = inputs.create_pull_request != "false" or inputs.prompt or inputs.instructions
        if not (clone and revisions and revisions.branch and revisions.branch.is_own and may_open):
            return ""
        return await read_pull_template(clone.checkout.git, revisions.trusted or revisions.start)

    async def earlier_review(
        self, clone: Clone | None, revisions: Revisions | None, thread: Thread | None
    ) -> EarlierReview | None:
        if not (thread and thread.pull):
            return None
        commit, changes = last_reviewed_commit(thread, self.services.job.identity), None
        if commit and clone and revisions and revisions.has_pull:
            with suppress(GitError):  # a force push may have taken that commit away
                changes = await clone.history.changes_since(commit, thread.pull.head_sha, base=thread.pull.base_ref)
        findings = frozenset(finding.posts[0].id for finding in own_findings(thread))
        return EarlierReview(commit=commit, changes=changes, findings=findings) if commit or findings else None

    async def custom_tools(self, trusted: Trusted, processes: Processes) -> Callable[[Processes], list[Tool]]:
        """The tools' folder is looked for in the working directory, and then in the checkout's root."""
        request, job, secrets = self.request, self.services.job, self.services.secrets
        places = () if request.is_base_action else (request.directory, request.root or request.directory)
        folder = next(filter(Path.is_dir, (trusted.locate(place / TOOLS_FOLDER) for place in places)), None)
        if not (folder or request.inputs.tools):
            return lambda _: []
        from handbell.tools.custom.load import load_custom_tools, read_folder  # YAML and JSON Schema are slow to load

        files = read_folder(folder) if folder else {}
        return await load_custom_tools(request.inputs.tools, files, processes, job, request.directory, secrets)

    def skip_if_unchanged(self, thread: Thread, fingerprint: str) -> None:
        job = self.services.job
        if self.request.may_skip(job) and (last := finished_on(thread, job.identity, job.attempt, fingerprint)):
            raise Skip("unchanged", "The diff is as it was when this job last finished.", findings=last.findings)


def tool_request(job: Job, request: Request, configuration: Configuration, custom_tools: Sequence[Tool]) -> ToolRequest:
    return ToolRequest(
        args=configuration.args,
        settings=configuration.settings,
        project=configuration.project,
        servers=configuration.servers,
        tag_mode=request.mode.gives_tools,
        command=command_name(request.mode.command_line),
        custom_tools=tuple(tool.name for tool in custom_tools),
        builtin_servers=not request.is_base_action,
        readable=(job.downloads, *(left_by_earlier_steps(job) if request.mode.gives_context else ())),
    ).for_event(request.event, request.inputs)
