"""Builds and proves the sandbox by the first method that works on this runner, or says why none does."""

import os
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from handbell.domain.job import Job
from handbell.runner.processes import Processes
from handbell.sandbox import self_check
from handbell.sandbox.namespaces import PYTHON, Namespaces, SandboxUnavailable
from handbell.sandbox.view import View, ViewEntry


class Builder:
    def __init__(self, job: Job, processes: Processes, cleanup: AsyncExitStack) -> None:
        self._job, self._processes, self._cleanup = job, processes, cleanup
        self.folder = job.folder / "sandbox"  # not visible inside
        self._prepared: Namespaces | None = None
        self._entries: Sequence[ViewEntry] = ()

    async def prepare(self) -> None:
        """Starts the likeliest helper, so that it is ready when the view is known."""
        with suppress(SandboxUnavailable):
            method = self._methods()[0]
            self._prepared = await self._start(method, method)

    async def build(self, view: View) -> tuple[Namespaces, str]:
        """The namespaces, and a phrase for the method by which they were made. Raises SandboxUnavailable."""
        job, methods = self._job, self._methods()
        if any(PYTHON.is_relative_to(folder.resolve()) for folder in view.persistent):
            raise SandboxUnavailable("handbell's Python lies where the agent could change it")
        self._entries = replace(view, empty=[*view.empty, self.folder]).entries()
        failures = []
        for method in methods:
            try:
                namespaces, self._prepared = self._prepared or await self._start(method, method), None
                with ExitStack() as on_failure:
                    on_failure.callback(namespaces.release)
                    await namespaces.build(self._entries)
                    await self_check.check(namespaces, job, hidden=namespaces.folder)
                    on_failure.pop_all()
                return namespaces, method
            except SandboxUnavailable as error:
                failures.append(f"{method}: {error}")
        raise SandboxUnavailable("; ".join(failures))

    async def prepare_pristine(self, method: str) -> Callable[[], Awaitable[Namespaces]]:
        """What builds a second sandbox, with nothing that the agent can change. Its helper starts while sudo works."""
        namespaces = await self._start(method, "pristine")

        async def build() -> Namespaces:
            shared = [path for kind, path, *_ in self._entries if kind in ("shared", "read_only")]
            kept = [entry for entry in self._entries if not any(map(Path(entry[1]).is_relative_to, shared))]
            await namespaces.build([*kept, *(("empty", path) for path in shared if Path(path).is_dir())])
            return namespaces

        return build

    def require_linux(self) -> None:
        if sys.platform != "linux":
            raise SandboxUnavailable("it needs Linux")

    def _methods(self) -> list[str]:
        self.require_linux()
        if os.geteuid() == 0:
            return ["as root"]
        # Hosted runners restrict a user's namespaces. Elsewhere, a refused sudo may be reported to an administrator.
        is_hosted = self._job.variable("RUNNER_ENVIRONMENT") == "github-hosted"
        return ["by sudo", "unprivileged"] if is_hosted else ["unprivileged", "by sudo"]

    async def _start(self, method: str, name: str) -> Namespaces:
        folder = self.folder / name.replace(" ", "-")
        namespaces = await Namespaces.start(folder, self._processes, by_sudo=method == "by sudo")
        self._cleanup.push_async_callback(namespaces.close)
        return namespaces
