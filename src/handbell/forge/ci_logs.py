"""The end of a job's log, and the failed jobs of a commit for the prompt."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress

import httpx2

from handbell.domain.checks import Check, FailedJob
from handbell.domain.errors import Problem
from handbell.forge.errors import Forbidden, NotFound, Unauthorized, Unavailable
from handbell.forge.protocol import CI, Forge
from handbell.text.invisible import strip_invisible, unix_lines
from handbell.text.sanitise import sanitise_line

LIST_LIMIT = 300  # of runs, checks or jobs; a matrix has at most 256
LOG_BYTES = 5 * 2**20
LOG_SECONDS = 120
# For the prompt. The agent can fetch the rest with its tools.
WAIT_SECONDS = 8
JOBS_SHOWN = 3
LINES_SHOWN = 40
CHARACTERS_SHOWN = 3_000

_RED = ("failure", "timed_out")
_DECORATION = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z ?|\x1b\[[\d;]*[A-Za-z]", re.MULTILINE)
_STEP_START = re.compile(r"^(?:##\[group\]|::group::)Run .*", re.MULTILINE)
# How GitHub's runner and Gitea's end a command that failed. An action only reports errors.
_COMMAND_FAILED = re.compile(r"^(?:##\[error\]Process completed| *❌ +Failure - ).*", re.MULTILINE)
_LAST_ERROR = re.compile(r"(?s:.*)^##\[error\].*", re.MULTILINE)


async def end_of_log(chunks: AsyncIterator[bytes]) -> str:
    """A failure is at the end of a log, so that is the part to keep."""
    tail, size = bytearray(), 0
    try:
        async with asyncio.timeout(LOG_SECONDS):
            async for chunk in chunks:
                size += len(chunk)
                tail += chunk
                del tail[:-LOG_BYTES]
    except (httpx2.RequestError, TimeoutError) as error:
        raise Unavailable(f"The log's download failed ({type(error).__name__}). Try once more.") from error
    if size > len(tail):
        del tail[: tail.find(b"\n") + 1]  # half a line may hold half a secret, which would not be recognised
        tail[:0] = f"[The first {size - len(tail):,} bytes of this log are left out.]\n".encode()
    return tail.decode("utf-8-sig", errors="replace")


async def failed_jobs(forges: Sequence[Forge], commit: str, redact: Callable[[str], str]) -> list[FailedJob]:
    """Read with the first of `forges` that may. Nothing if that fails or is slow, since a run can do without."""
    with suppress(Problem, TimeoutError):
        async with asyncio.timeout(WAIT_SECONDS):
            for forge in forges:
                with suppress(Forbidden, Unauthorized, NotFound):
                    return await _failed_jobs(forge.ci, commit, redact)
    return []


async def _failed_jobs(ci: CI, commit: str, redact: Callable[[str], str]) -> list[FailedJob]:
    newest = {run.name: run for run in sorted(await ci.runs(commit, LIST_LIMIT), key=lambda run: run.id or 0)}

    async def first_failure(run: Check) -> FailedJob | None:
        """The other jobs of a matrix mostly fail in the same way."""
        job = next((job for job in await ci.jobs(run.id or 0, LIST_LIMIT) if job.conclusion in _RED), None)
        if not (job and job.id):
            return None
        log = ""
        with suppress(Problem):  # it may have expired
            log = await asyncio.to_thread(failed_step_output, await end_of_log(ci.log(job.id)), redact)
        step = next((step.name for step in job.steps if step.conclusion in _RED), "")
        name, step = (redact(sanitise_line(text))[:200] for text in (f"{run.name} / {job.name}", step))
        return FailedJob(id=job.id, name=name, step=step, log=log)

    red = [run for run in newest.values() if run.id and run.conclusion in _RED]
    return [job for job in await asyncio.gather(*map(first_failure, red[:JOBS_SHOWN])) if job]


def failed_step_output(log: str, redact: Callable[[str], str]) -> str:
    """The step's command and its last lines. It is redacted before it is cut, so that no part of a secret is left."""
    text = redact(strip_invisible(_DECORATION.sub("", unix_lines(log))))
    if end := _COMMAND_FAILED.search(text) or _LAST_ERROR.match(text):
        text = text[: end.end()]
    command = ""
    if starts := list(_STEP_START.finditer(text)):
        command, text = starts[-1][0][:300], text[starts[-1].end() :]
    last_lines = "\n".join(text.strip().splitlines()[-LINES_SHOWN:])
    cut = "[...]" if len(last_lines[-CHARACTERS_SHOWN:]) < len(text.strip()) else ""
    return "\n".join(filter(None, (command, cut, last_lines[-CHARACTERS_SHOWN:])))
