"""The end of a job's log, and the failed jobs of a commit for the prompt."""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress

import httpx2

from handbell.domain.checks import Check, FailedJob, Step
from handbell.domain.errors import Problem
from handbell.forge.errors import Forbidden, NotFound, Unauthorized, Unavailable
from handbell.forge.protocol import Forge
from handbell.text.sanitise import sanitise_line, strip_invisible, unix_lines

LIST_LIMIT = 300  # of runs, checks or jobs; a matrix has at most 256
LOG_BYTES = 5 * 2**20
LOG_SECONDS = 120
# For the prompt. The agent can fetch the rest with its tools.
WAIT_SECONDS = 8
RUNS_OPENED = 10
JOBS_SHOWN = 3
LINES_SHOWN = 40
CHARACTERS_SHOWN = 3_000

_RED = ("failure", "timed_out")
_DECORATION = re.compile(r"^\d{4}-\d\d-\d\dT[\d:.]+Z ?|\x1b\[[\d;]*[A-Za-z]", re.MULTILINE)
_TIMED_LINE = re.compile(r"^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d).*", re.MULTILINE)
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
                    return await _failed_jobs(forge, commit, redact)
    return []


async def _failed_jobs(forge: Forge, commit: str, redact: Callable[[str], str]) -> list[FailedJob]:
    def shown(text: str) -> str:
        return redact(sanitise_line(text))[:200]

    async def red_jobs(run: Check) -> list[Check]:
        return [job for job in await forge.ci.jobs(run.id or 0, LIST_LIMIT) if job.id and job.conclusion in _RED]

    async def failure(run: Check, job: Check, *others: Check) -> FailedJob:
        """Only the first job's log is read, since the other jobs of a matrix mostly fail in the same way."""
        steps, log = [step for step in job.steps if step.conclusion in _RED], ""
        with suppress(Problem):  # it may have expired
            whole = await end_of_log(forge.ci.log(job.id or 0))
            log = await asyncio.to_thread(failed_step_output, whole, steps, redact)
        return FailedJob(
            id=job.id or 0,
            name=shown(f"{run.name} / {job.name}"),
            step=shown(steps[0].name) if steps else "",
            log=log,
            others=tuple(f"{shown(run.name)} / {shown(other.name)} (id {other.id})" for other in others),
        )

    listed = sorted(await forge.ci.runs(commit, LIST_LIMIT), key=lambda run: run.id or 0)
    newest = {(run.name, run.event): run for run in listed if run.id and str(run.id) != forge.job.run_id}.values()
    red = [run for run in newest if run.conclusion in _RED]
    runs = [*red, *(run for run in newest if run.conclusion is None)][:RUNS_OPENED]  # a job may have failed already
    found = zip(runs, await asyncio.gather(*map(red_jobs, runs)), strict=True)
    failed = [(run, *jobs) for run, jobs in found if jobs]
    return await asyncio.gather(*(failure(*each) for each in failed[:JOBS_SHOWN]))


def failed_step_output(log: str, failed: Sequence[Step], redact: Callable[[str], str]) -> str:
    """The command and last lines of the first failed step. Redaction comes before the cut, which could halve a secret.

    A step with `continue-on-error` ends in the log as a failed one does, so the step is found by its times. They are
    whole seconds, so what ends last is the step's unless other failed steps began within them.
    """
    log, later = unix_lines(log), 0
    if failed:
        start, end = failed[0].started_at, failed[0].completed_at
        during = [line for line in _TIMED_LINE.finditer(log) if start <= line[1] <= end]
        log = log[during[0].start() : during[-1].end()] if during else log
        later = sum(not during or step.started_at <= end for step in failed[1:])
    text = redact(strip_invisible(_DECORATION.sub("", log)))
    ends = list(_COMMAND_FAILED.finditer(text))[-1 - later :]
    if last := ends[0] if ends else _LAST_ERROR.match(text):
        text = text[: last.end()]
    command = ""
    if starts := list(_STEP_START.finditer(text)):
        command, text = starts[-1][0][:300], text[starts[-1].end() :]
    last_lines = "\n".join(text.strip().splitlines()[-LINES_SHOWN:])
    cut = "[...]" if len(last_lines[-CHARACTERS_SHOWN:]) < len(text.strip()) else ""
    return "\n".join(filter(None, (command, cut, last_lines[-CHARACTERS_SHOWN:])))
