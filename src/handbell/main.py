"""The action's `run` step: the process around a run."""

import asyncio
import os
import shutil
import signal
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import asdict
from functools import partial
from typing import Any, NoReturn, TextIO

from handbell.auth.tokens import connect_as_job
from handbell.boot.pending_sdk import stop_sdk_install
from handbell.boot.prefetch import Prefetch
from handbell.domain.errors import Skip
from handbell.domain.job import Job
from handbell.domain.ledger import Ledger
from handbell.domain.outcome import Result
from handbell.run.admit import admit
from handbell.run.preload import load_stages
from handbell.runner.deadlines import Deadlines
from handbell.runner.http import open_http
from handbell.runner.job import read_job
from handbell.runner.journal import Journal
from handbell.runner.log import CommandFiles, Log, mask
from handbell.runner.services import Services
from handbell.runner.steps import outcome_of_error
from handbell.sandbox.confinement import shield_self
from handbell.secrets.store import Secrets


async def _perform(services: Services) -> Result:
    """The later stages are imported while the first waits for the forge."""
    cleanup = AsyncExitStack()
    admitting = asyncio.create_task(admit(services, cleanup))
    await load_stages()
    from handbell.run.line import perform

    return await perform(services, admitting, cleanup)


def main(
    work: Callable[[Services], Awaitable[Result]] = _perform,
    *,
    prefetch: Prefetch | None = None,
    early_cancels: Sequence[int] = (),
) -> NoReturn:
    shield_self()
    job, files = read_job(os.environ), CommandFiles(os.environ)
    job.folder.mkdir(mode=0o700, exist_ok=True)
    job.scratch.mkdir(exist_ok=True)
    stream = open(sys.stdout.fileno(), "w", encoding="utf-8", errors="replace", closefd=False)  # noqa: SIM115

    result = asyncio.new_event_loop().run_until_complete(_run(work, job, stream, prefetch, early_cancels))

    files.write(asdict(result.outputs) | {"finished": "true"}, result.summary)
    shutil.rmtree(job.folder, ignore_errors=True)
    # All is settled. An orderly exit would only wait for what a cancel left in flight, and unload the SDK.
    os._exit(1 if result.outputs.conclusion == "failure" else 0)


async def _run(
    work: Callable[[Services], Awaitable[Result]],
    job: Job,
    stream: TextIO,
    prefetch: Prefetch | None,
    early_cancels: Sequence[int],
) -> Result:
    secrets = Secrets(partial(mask, stream))
    log = Log(stream, secrets.redact)
    loop, deadlines = asyncio.get_running_loop(), Deadlines()
    for cancel in (signal.SIGINT, signal.SIGTERM):
        signal.signal(cancel, lambda *_: loop.call_soon_threadsafe(deadlines.cancel))
    if early_cancels:
        deadlines.cancel()
    # What a cancel cuts short fails in all sorts of ways, and none is news.
    loop.set_exception_handler(lambda _, context: None if deadlines.is_cancelled else _warn_of_lost_error(log, context))
    journal = Journal(job.folder)
    journal.note_process()
    http = open_http(job.variable("NODE_EXTRA_CA_CERTS"))
    job = await connect_as_job(http, job).complete_job()
    result = await work(Services(job, secrets, log, http, deadlines, Ledger(), journal, prefetch))
    if prefetch:
        prefetch.stop()
    if printed := stop_sdk_install(job.environment):
        log.group("Installing Claude Code", printed)
    if result.summary and "summaries" in job.platform.lacks:  # it may be the only copy of a dry run or a patch
        log.group("Summary", result.summary)
    return result


def _warn_of_lost_error(log: Log, context: Mapping[str, Any]) -> None:
    """For an error that nothing waited for. asyncio's own handler would print it unredacted."""
    error = context.get("exception")
    if isinstance(error, Exception) and not isinstance(error, Skip | ConnectionError):  # a client may hang up
        log.warning(f"A background task failed. {outcome_of_error(error, log).message}")


if __name__ == "__main__":
    main()
