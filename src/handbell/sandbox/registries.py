"""Finds the registries that no file names: asks each package manager for its index, and the index for its downloads."""

import asyncio
import re
from asyncio.subprocess import PIPE
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import urljoin

import httpx2

from handbell.domain.sandbox import Hosts
from handbell.runner.log import Log
from handbell.runner.processes import Processes
from handbell.sandbox.hosts import public_names, to_read, urls_in
from handbell.sandbox.namespaces import Namespaces, SandboxUnavailable
from handbell.text.templating import render

ASK_SECONDS = 15
INDEX_SECONDS = 8
MAX_INDEXES = 20
# The hosts that no command names.
DEFAULTS = (
    *("proxy.golang.org", "sum.golang.org"),
    *("index.crates.io", "static.crates.io"),
    "repo.yarnpkg.com",  # where Corepack gets Yarn itself
    *("rubygems.org", "index.rubygems.org"),
    *("repo.maven.apache.org", "repo1.maven.org"),
    *("plugins.gradle.org", "plugins-artifacts.gradle.org", "services.gradle.org"),
    "release-assets.githubusercontent.com",  # where Gradle's wrapper is sent for Gradle itself
)
# For each kind of index, a page that no stranger can write to, and where that page names a download.
_PAGES = {
    "pip/": re.compile(r"""href=["']([^"'#]+\.whl)[#"']"""),
    "semver": re.compile(r'"tarball": *"([^"]+)"'),
}
_CARGO_PAGES = {"config.json": re.compile(r'"dl": *"([^"{]+)')}


class Registries:
    """Asks once, when a program first needs an answer, so a run that installs nothing never pays for it.

    By then the agent may have written anything. So the managers run in the namespaces that `isolate` builds, which
    have no network, and show the machine as the run found it, without any folder whose changes last.
    """

    def __init__(
        self,
        named: Sequence[str],
        isolate: Callable[[], Awaitable[Namespaces]],
        processes: Processes,
        env: Mapping[str, str],
        http: httpx2.AsyncClient,
        log: Log,
    ) -> None:
        self._named, self._isolate, self._processes, self._env = named, isolate, processes, env
        self._http, self._log = http, log
        self._search: asyncio.Task[Hosts] | None = None

    async def find(self) -> Hosts:
        self._search = self._search or asyncio.create_task(self._find())
        return await self._search

    async def _find(self) -> Hosts:
        # A lock file's address comes without a path, and is that of the downloads already.
        named = (url for url in self._named if url.count("/") > 2)
        indexes = list(dict.fromkeys([*await self._ask_managers(), *named]))
        pages = (
            self._downloads(f"{url.removeprefix('sparse+').rstrip('/')}/{page}", pattern)
            for url in indexes[:MAX_INDEXES]
            for page, pattern in (_CARGO_PAGES if url.startswith("sparse+") else _PAGES).items()
        )
        downloads = [url for found in await asyncio.gather(*pages) for url in found]
        hosts = Hosts(readable=to_read([*indexes, *public_names(downloads)]).readable + DEFAULTS)
        self._log.info(f"Registries that commands can read: {', '.join(hosts.readable)}.")
        return hosts

    async def _ask_managers(self) -> list[str]:
        answers: list[str] = []
        try:
            namespaces = await self._isolate()
        except SandboxUnavailable as error:
            self._log.warning(
                f"The package managers could not be asked ({error}). List their hosts in `allowed_hosts`."
            )
            return answers
        try:
            argv, env = namespaces.wrap(["/bin/sh", "-c", render("sandbox/ask_managers.sh")], Path("/"), self._env)
            inherited = namespaces.descriptors
            shell = await self._processes.start(argv, cwd=Path("/"), env=env, pass_fds=inherited, stdout=PIPE)
            self._processes.spare(shell)
            assert shell.stdout
            with suppress(TimeoutError):  # one manager that hangs does not cost the others' answers
                async with asyncio.timeout(ASK_SECONDS):
                    async for line in shell.stdout:
                        answers += urls_in(line.decode(errors="replace"))
        finally:
            namespaces.release()
        return answers

    async def _downloads(self, page: str, pattern: re.Pattern[str]) -> list[str]:
        """The addresses from the page to its newest download, with each redirect's."""
        visited: list[str] = []
        with suppress(httpx2.HTTPError, httpx2.InvalidURL, ValueError, TimeoutError):
            async with asyncio.timeout(INDEX_SECONDS):
                answer = await self._http.get(page, follow_redirects=True)
                if answer.is_success and (links := pattern.findall(answer.text)):
                    visited += (str(answer.url), urljoin(str(answer.url), links[-1]))
                    for download in public_names(visited[-1:]):
                        if (answer := await self._http.head(download)).has_redirect_location:
                            visited.append(urljoin(download, answer.headers["location"]))
        return visited
