"""Measures whole runs against the local GitHub and the scripted model: `make bench`, on Linux.

Name a part (speed, growth, relay) to run it alone, or `timeline` to see when each request of a mention is made.
"""

import asyncio
import io
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from workloads import GROWTH, SPEED, Scene

from handbell.auth.model import choose_model_access
from handbell.domain.inputs import Inputs
from handbell.domain.ledger import Ledger
from handbell.rehearsal import events
from handbell.rehearsal.github import LocalGitHub
from handbell.rehearsal.model import ScriptedModel
from handbell.rehearsal.runner import LocalRunner
from handbell.relay.server import Relay
from handbell.runner.http import open_http
from handbell.runner.job import read_job
from handbell.runner.log import Log
from handbell.sandbox.processes import Processes

RUNS = 5
LATENCY = 0.2
RELAY_REQUESTS = 300


@dataclass
class Watch:
    """When requests arrive, to within a poll, and the most memory that handbell's own process held."""

    github: list[float] = field(default_factory=list)
    model: list[float] = field(default_factory=list)
    megabytes: float = 0
    total: float = 0


@contextmanager
def local_runner() -> Iterator[tuple[LocalRunner, ScriptedModel]]:
    with tempfile.TemporaryDirectory() as folder, LocalGitHub(Path(folder)) as github, ScriptedModel() as model:
        github.commit({"calc.py": "def add(a, b):\n    return a - b\n"})
        yield LocalRunner(Path(folder), github, {"anthropic_api_key": model.key}, model.variables), model


def watch(workload: Callable[[LocalGitHub], Scene], latency: float) -> tuple[Watch, LocalGitHub, ScriptedModel]:
    with local_runner() as (runner, model):
        github, seen = runner.github, Watch()
        scene = workload(github)
        model.script(*scene.steps)
        job, github.latency = runner.job(scene.event), latency
        started = time.monotonic()
        running = job.start(github_token="", **scene.inputs)  # so that a token is minted, as is usual
        while running.process.poll() is None:
            now = time.monotonic() - started
            seen.github += [now] * (len(github.requests) - len(seen.github))
            seen.model += [now] * (len(model.requests) - len(seen.model))
            with suppress(OSError, TypeError):  # it has just ended
                status = Path(f"/proc/{running.process.pid}/status").read_text()
                seen.megabytes = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024
            time.sleep(0.005)
        seen.total = time.monotonic() - started
        result = running.wait()
        if result.code or result.conclusion != scene.conclusion:
            sys.exit(f"The workload did not end as it should:\n{result.log}")
        return seen, github, model


def figures(seen: Watch, github: LocalGitHub, model: ScriptedModel) -> dict[str, float]:
    found = {"total s": seen.total, "API requests": sum(not _is_git(str(each)) for each in github.requests)}
    if model.requests:
        found |= {"before the model s": seen.model[0], "after it s": seen.total - seen.model[-1]}
        found |= {"first request kB": len(model.requests[0].everything.encode()) / 1000, "own MB": seen.megabytes}
    if comments := github.seen("POST .*/comments"):
        found["first sign of life s"] = seen.github[github.requests.index(comments[0])] + github.latency
    return found


def _is_git(request: str) -> bool:
    return request.endswith(("/info/refs", "-pack"))


def speed() -> None:
    print(f"Medians of {RUNS} runs, with {LATENCY} s added to each request to GitHub. The model is scripted.")
    for name, workload in SPEED.items():
        runs = [figures(*watch(workload, LATENCY)) for _ in range(RUNS + 1)][1:]  # the first compiles
        medians = (f"{figure} {statistics.median(run[figure] for run in runs):.3g}" for figure in runs[0])
        print(f"  {name}: {', '.join(medians)}")


def growth() -> None:
    print("The usual size and ten times it, with no added latency.")
    for name, (workload, usual) in GROWTH.items():
        for size in (usual, usual * 10):
            found = figures(*watch(lambda github: workload(github, size), 0))  # noqa: B023
            shown = ("total s", "own MB", "API requests", "first request kB")
            print(f"  {size:,} {name}: {', '.join(f'{figure} {found[figure]:.3g}' for figure in shown)}")


def timeline() -> None:
    seen, github, _ = watch(SPEED["pr_mention"], LATENCY)
    moments = [*zip(seen.github, map(str, github.requests), strict=False), *((at, "model") for at in seen.model)]
    for at, what in sorted([*moments, (seen.total, "end")]):
        print(f"{at:6.2f} {what}")


def relay() -> None:
    with local_runner() as (runner, model):
        direct, relayed = asyncio.run(_ask_both_ways(runner, model))
    print(f"A streamed model request of 100 kB: {direct:.1f} ms direct, {relayed:.1f} ms through the relay.")


async def _ask_both_ways(runner: LocalRunner, model: ScriptedModel) -> list[float]:
    local = runner.job(events.event(runner.github), None)
    job, log = read_job(local.variables | {"HANDBELL_FOLDER": str(local.temp)}), Log(io.StringIO())
    body = {"stream": True, "messages": [{"role": "user", "content": "x" * 100_000}]}
    async with open_http() as http, open_http() as client:
        access = choose_model_access(Inputs(anthropic_api_key=model.key), job, {}, http, log)
        services = {"ledger": Ledger(), "log": log, "processes": Processes({})}
        async with Relay(
            job, http, github=None, model=access, checkout=None, bypass=(), dry_run=False, **services
        ) as it:
            env = (await it.route()).env

            async def ask(url: str, key: str) -> float:
                started = time.perf_counter()
                (await client.post(f"{url}/v1/messages", json=body, headers={"x-api-key": key})).raise_for_status()
                return (time.perf_counter() - started) * 1000

            ways = [(model.url, model.key), (env["ANTHROPIC_BASE_URL"], env["ANTHROPIC_API_KEY"])]
            return [statistics.median([await ask(*way) for _ in range(RELAY_REQUESTS)]) for way in ways]


PARTS = {part.__name__: part for part in (speed, growth, relay, timeline)}

if __name__ == "__main__":
    for part in sys.argv[1:] or ("speed", "growth", "relay"):
        PARTS[part]()
