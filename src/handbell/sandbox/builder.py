"""Builds and proves the sandbox by the first method that works on this runner, or says why none does."""

import os
import sys
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path

from handbell.domain.job import Job
from handbell.runner.processes import Processes
from handbell.sandbox.namespaces import PYTHON, Namespaces, SandboxUnavailable
from handbell.sandbox.view import View
from handbell.text.templating import render

CHECK_SECONDS = 10


class Builder:
    def __init__(self, job: Job, processes: Processes, cleanup: AsyncExitStack) -> None:
        self._job, self._processes, self._cleanup = job, processes, cleanup
        self._folder = job.folder / "sandbox"  # not visible inside
        self._prepared: Namespaces | None = None

    async def prepare(self) -> None:
        """Starts the likeliest helper, so that it is ready when the view is known."""
        with suppress(SandboxUnavailable, OSError):
            self._prepared = await self.start_helper(self.methods()[0])

    async def build(self, view: View) -> Namespaces:
        """Raises SandboxUnavailable."""
        if any(PYTHON.is_relative_to(folder.resolve()) for folder in view.persistent):
            raise SandboxUnavailable("handbell's Python lies where the agent could change it")
        entries, failures = replace(view, empty=[*view.empty, self._folder]).entries(), []
        for method in self.methods():
            namespaces = None
            try:
                namespaces, self._prepared = self._prepared or await self.start_helper(method), None
                await namespaces.build(entries)
                await self_check(namespaces, self._job)
                return namespaces
            except (SandboxUnavailable, OSError) as error:
                failures.append(f"{method}: {error}")
                if namespaces:
                    namespaces.release()
        raise SandboxUnavailable("; ".join(failures))

    def methods(self) -> list[str]:
        if sys.platform != "linux":
            raise SandboxUnavailable("it needs Linux")
        if os.geteuid() == 0:
            return ["as root"]
        # Hosted runners restrict a user's namespaces. Elsewhere, a refused sudo may be reported to an administrator.
        is_hosted = self._job.variable("RUNNER_ENVIRONMENT") == "github-hosted"
        return ["by sudo", "unprivileged"] if is_hosted else ["unprivileged", "by sudo"]

    async def start_helper(self, method: str) -> Namespaces:
        return await Namespaces.start(self._folder / os.urandom(4).hex(), method, self._processes, self._cleanup)


async def self_check(namespaces: Namespaces, job: Job) -> None:
    """By a child that is started as the agent's are."""
    name = f"handbell-check-{os.urandom(8).hex()}"
    shared, private = job.scratch / name, Path("/run", name)
    env = {"HIDDEN": str(namespaces.folder), "READ_ONLY": str(job.folder), "WRITABLE": str(job.workspace)}
    argv = ["/bin/sh", "-c", render("sandbox/self_check.sh")]
    inside = Processes(env | {"SHARED": str(shared), "PRIVATE": str(private)}, namespaces)
    try:
        done = await inside.run(argv, cwd=job.workspace, timeout=CHECK_SECONDS)
    except TimeoutError:
        raise SandboxUnavailable("the self-check did not end") from None
    faults = (done.stdout + done.stderr).decode(errors="replace").splitlines()
    if not shared.exists():
        faults.append("what should last does not")
    if os.path.lexists(private):
        faults.append("what should be thrown away lasts")
    shared.unlink(missing_ok=True)
    if faults:
        raise SandboxUnavailable(f"the self-check failed: {faults[0]}")
