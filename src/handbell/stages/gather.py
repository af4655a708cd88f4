"""Gather: all that the plan is made from. Nothing on GitHub changes, and no file of the checkout."""

import asyncio
from dataclasses import dataclass, replace
from secrets import token_hex

from handbell.agent.configuration import read_configuration, read_trusted, tool_request
from handbell.agent.sandbox_setup import SandboxSetup
from handbell.agent.withholding import withhold_variables
from handbell.auth.model import choose_model_access
from handbell.connection import Connection
from handbell.delivery.debts import Debts, OwedReview
from handbell.facts import FactReader, Facts
from handbell.prompt.discussion import read_discussion
from handbell.relay.child_env import start_relay
from handbell.relay.server import Relay
from handbell.request import Request
from handbell.runner.services import Services
from handbell.sandbox.processes import Processes
from handbell.workspace.clone import Clone
from handbell.workspace.forks import is_fork_code


@dataclass(frozen=True)
class Local:
    """The services on the runner itself."""

    relay: Relay
    processes: Processes
    clone: Clone | None
    sandbox_setup: SandboxSetup


async def gather(services: Services, debts: Debts, request: Request, connection: Connection) -> tuple[Facts, Local]:
    job, read = services.job, FactReader(services, request, connection)
    job.downloads.mkdir()
    relay, processes = await start_relay(services, request, connection.token, connection.gate, debts.cleanup)
    debts.processes = processes
    setup = SandboxSetup(services, request, relay, processes, debts.cleanup)
    await setup.prepare()

    checkout, thread, default = await asyncio.gather(read.checkout(processes), read.thread(), read.default_branch())
    pull = thread.pull if thread else None
    debts.comment = debts.comment and replace(debts.comment, thread=thread)
    if connection.forge and thread and pull:
        debts.review = OwedReview(connection.forge, thread, pull.head_sha)
    clone = read.clone(checkout, pull)
    discussion = read_discussion(thread, request.event, request.inputs, job) if thread else None

    fork = await is_fork_code(job, request.event, pull, clone)
    revisions, images, author = await asyncio.gather(
        read.revisions(clone, thread, default, fork=fork), read.images(discussion), read.author(thread)
    )
    if services.prefetch:  # it still runs if it was not needed, and holds the job's token
        services.prefetch.stop()

    trusted, diff, registries, pull_template = await asyncio.gather(
        read_trusted(job, request, clone, revisions, pull),
        read.diff(clone, revisions, pull),
        setup.named_registries(checkout, revisions, fork=fork),
        read.pull_template(clone, revisions),
    )
    if debts.review and diff and diff.fingerprint:
        debts.review = replace(debts.review, diff=diff.fingerprint)
        read.skip_if_unchanged(debts.review.thread, diff.fingerprint)
    earlier_review = await read.earlier_review(clone, revisions, thread)  # after the diff, since both may fetch

    configuration = await read_configuration(job, processes, request, trusted, services.secrets)
    model = choose_model_access(
        request.inputs, job, configuration.settings, services.http, services.secrets, services.log
    )
    tools = tool_request(job, request, configuration)
    sandbox = await setup.build(tools, configuration, checkout, registries, fork=fork, model=model)
    sandbox, withheld = await withhold_variables(
        services, sandbox, processes.env, configuration.settings, checkout, revisions
    )
    facts = Facts(
        model_description=model.description,
        model_variables=model.needs,
        model_route=relay.model_route(
            model, in_sandbox=sandbox.applies, settings_env=configuration.all_settings.get("env", {})
        ),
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
        tool_request=tools,
        sandbox=sandbox,
        nonce=token_hex(4),
        secrets={secret: services.secrets.placeholders.of(secret) for secret in services.secrets.credentials},
        withheld_variables=withheld,
    )
    return facts, Local(relay, processes, clone, setup)
