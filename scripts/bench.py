"""Measures whole runs against the local GitHub and the scripted model: `make bench`, on Linux.

Name a part (speed, growth, relay, sandbox) to run it alone, or `timeline` to see when each request is made.
"""

import asyncio
import io
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from handbell.secrets.store import Secrets

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for the fakes

import httpx2
from fakes import FakeGitHub, FakeModel, FakeRunner, LocalInternet
from workloads import GROWTH, SPEED, Scene, build

from handbell.auth.model import ANTHROPIC, choose_model_access
from handbell.domain.inputs import Inputs
from handbell.domain.ledger import Ledger
from handbell.rehearsal import events
from handbell.relay.route import to_model
from handbell.relay.server import Relay
from handbell.runner.deadlines import Deadlines
from handbell.runner.http import ssl_context
from handbell.runner.job import read_job
from handbell.runner.journal import Journal
from handbell.runner.log import Log
from handbell.runner.processes import Processes
from handbell.runner.services import Services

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
def local_runner() -> Iterator[tuple[FakeRunner, FakeModel]]:
    with tempfile.TemporaryDirectory() as folder, FakeGitHub(Path(folder)) as github, FakeModel() as model:
        github.commit({"calc.py": "def add(a, b):\n    return a - b\n"})
        with LocalInternet(Path(folder), {"api.anthropic.com": model.app}) as internet:
            yield FakeRunner(Path(folder), github, {"anthropic_api_key": model.key}, internet.variables), model


def watch(workload: Callable[[FakeGitHub], Scene], latency: float) -> tuple[Watch, FakeGitHub, FakeModel]:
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


def figures(seen: Watch, github: FakeGitHub, model: FakeModel) -> dict[str, float]:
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


def sandbox() -> None:
    """In turns, so that a change in the machine's load meets both alike."""

    def measure(value: str) -> tuple[float, float]:
        seen, _, model = watch(partial(build, sandbox=value), LATENCY)
        return seen.model[0], float(model.results[0].text)

    pairs = [(measure("true"), measure("false")) for _ in range(2 * RUNS + 1)][1:]
    start = statistics.median(inside[0] - outside[0] for inside, outside in pairs)
    ratio = statistics.median(inside[1] / outside[1] for inside, outside in pairs)
    print(f"The sandbox adds {start:.2f} s before the model, and a C build takes {ratio:.2f} times as long in it.")


def relay() -> None:
    with local_runner() as (runner, model):
        direct, relayed = asyncio.run(_ask_both_ways(runner, model))
    print(f"A streamed model request of 100 kB: {direct:.1f} ms direct, {relayed:.1f} ms through the relay.")


async def _ask_both_ways(runner: FakeRunner, model: FakeModel) -> list[float]:
    """Both by HTTPS, through the local proxy that plays the model's host."""
    local = runner.job(events.event(runner.github), None)
    job, secrets = read_job(local.variables | {"HANDBELL_FOLDER": str(local.temp)}), Secrets()
    log = Log(io.StringIO(), secrets.redact)
    body = {"stream": True, "messages": [{"role": "user", "content": "x" * 100_000}]}
    # The relay searches each request for them.
    secrets.add(job.token, runner.github.issue_token(), runner.github.oidc_request_token)

    def client(env: Mapping[str, str]) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(proxy=env["HTTPS_PROXY"], verify=ssl_context(env["NODE_EXTRA_CA_CERTS"]))

    async def ask(http: httpx2.AsyncClient, key: str) -> float:
        started = time.perf_counter()
        (await http.post(f"{ANTHROPIC}/v1/messages", json=body, headers={"x-api-key": key})).raise_for_status()
        return (time.perf_counter() - started) * 1000

    async with client(job.environment) as direct, AsyncExitStack() as cleanup:
        services = Services(job, secrets, log, direct, Deadlines(), Ledger(), Journal(job.folder))
        relay = Relay(services, None, None, Processes({}), bypassed=False)
        await relay.start(cleanup)
        access = choose_model_access(services, Inputs(anthropic_api_key=model.key), {})
        env = to_model(relay, access, cleanup, in_sandbox=False, settings_env=()).env
        async with client(env) as relayed:
            ways = [(direct, model.key), (relayed, env["ANTHROPIC_API_KEY"])]
            pairs = [[await ask(*way) for way in ways] for _ in range(RELAY_REQUESTS)]
    return [statistics.median(times) for times in zip(*pairs, strict=True)]


PARTS = {part.__name__: part for part in (speed, growth, relay, sandbox, timeline)}

if __name__ == "__main__":
    for part in sys.argv[1:] or ("speed", "growth", "relay", "sandbox"):
        PARTS[part]()
