"""Builds and proves the sandbox in the first way that works on this runner, or says why none does."""

import os
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path

from handbell.domain.job import Job
from handbell.sandbox import self_check
from handbell.sandbox.namespaces import PYTHON, Namespaces, SandboxUnavailable
from handbell.sandbox.network import Address
from handbell.sandbox.processes import Processes
from handbell.sandbox.view import View


class Builder:
    def __init__(self, job: Job, processes: Processes, cleanup: AsyncExitStack) -> None:
        self._job, self._processes, self._cleanup = job, processes, cleanup
        self.folder = job.folder / "sandbox"  # not visible inside
        self._started: dict[str, Namespaces] = {}

    async def prepare(self) -> None:
        """Starts the likeliest helper, so that it is ready when the view is known."""
        with suppress(SandboxUnavailable):
            await self._start(self._ways()[0])

    async def build(self, view: View, addresses: Sequence[Address]) -> tuple[Namespaces, str]:
        """The namespaces, and a phrase for the way in which they were made. Raises SandboxUnavailable."""
        job, ways = self._job, self._ways()
        if any(PYTHON.is_relative_to(folder.resolve()) for folder in view.lasting):
            raise SandboxUnavailable("handbell's Python lies where the agent could change it")
        entries = replace(view, empty=[*view.empty, self.folder]).entries()
        failures = []
        for way in ways:
            try:
                namespaces = await self._start(way)
                await namespaces.build(entries, addresses)
                await self_check.check(namespaces, job, hidden=self._folder_of(way))
            except SandboxUnavailable as error:
                failures.append(f"{way}: {error}")
                if way in self._started:
                    self._started[way].release()
            else:
                return namespaces, way
        raise SandboxUnavailable("; ".join(failures))

    def require_linux(self) -> None:
        if sys.platform != "linux":
            raise SandboxUnavailable("it needs Linux")

    def _ways(self) -> list[str]:
        self.require_linux()
        if os.geteuid() == 0:
            return ["as root"]
        # Hosted runners restrict a user's namespaces. Elsewhere, a refused sudo may be reported to an administrator.
        is_hosted = self._job.variable("RUNNER_ENVIRONMENT") == "github-hosted"
        return ["by sudo", "unprivileged"] if is_hosted else ["unprivileged", "by sudo"]

    async def _start(self, way: str) -> Namespaces:
        if way not in self._started:
            self._started[way] = await Namespaces.start(self._folder_of(way), self._processes, by_sudo=way == "by sudo")
            self._cleanup.push_async_callback(self._started[way].close)
        return self._started[way]

    def _folder_of(self, way: str) -> Path:
        return self.folder / way.replace(" ", "-")
