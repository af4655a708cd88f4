"""Gather: reads everything that the plan is made from. It changes nothing on the forge and no file of the checkout."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass
from secrets import token_hex

from handbell.auth.model import choose_model_access
from handbell.checkout.clone import Clone
from handbell.checkout.forks import is_fork_code
from handbell.conversation.commands import apply_commands, possible_commands
from handbell.delivery.deliverables import ReviewTarget
from handbell.events.request import Request
from handbell.prompt.discussion import read_discussion
from handbell.relay.route import to_model
from handbell.relay.server import Relay
from handbell.run.connection import Connection
from handbell.run.facts import FactReader, Facts, tool_request
from handbell.run.relay import start_relay
from handbell.runner.processes import Processes
from handbell.runner.services import Services
from handbell.sandbox.environment import withhold_variables
from handbell.sandbox.setup import Sandbox, SandboxSetup
from handbell.trusted.configuration import read_configuration, read_trusted


@dataclass(frozen=True)
class Runtime:
    """What `gather` has started on the runner. Its children are not confined yet, so only `apply` is given it."""

    relay: Relay
    processes: Processes
    clone: Clone | None
    sandbox: Sandbox | None


async def gather(
    services: Services, request: Request, connection: Connection, cleanup: AsyncExitStack
) -> tuple[Request, Facts, Runtime]:
    """The request comes back with handbell's commands applied, which depends on the repository's own."""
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
    facts = Facts(
        model_description=model.description,
        model_variables=model.needs,
        model_route=to_model(relay, model, cleanup, in_sandbox=sandbox.applies, settings_env=settings_env),
        author=author,
        revisions=revisions,
        configuration=configuration,
        custom_tools=custom_tools,
        default_branch=default,
        thread=thread,
        review=ReviewTarget(forge, thread, pull.head_sha, fingerprint) if forge and thread and pull else None,
        discussion=discussion,
        images=images,
        diff=diff,
        survey=survey,
        failed_jobs=await failed_jobs,
        pull_template=pull_template,
        has_leftovers=bool(checkout and (checkout.modified or checkout.untracked)),
        earlier_review=earlier_review,
        tool_request=tools,
        sandbox=sandbox,
        nonce=token_hex(4),
        secrets={secret: services.secrets.placeholders.of(secret) for secret in services.secrets.credentials},
        withheld_variables=withheld,
    )
    return request, facts, Runtime(relay, processes, clone, built)
