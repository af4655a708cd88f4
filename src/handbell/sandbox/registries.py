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
# The hosts that no command names, or whose manager a project may fetch for itself.
DEFAULTS = (
    *("proxy.golang.org", "sum.golang.org"),
    *("index.crates.io", "static.crates.io"),
    *("registry.yarnpkg.com", "repo.yarnpkg.com"),  # the second is where Corepack gets Yarn itself
    *("rubygems.org", "index.rubygems.org"),
    *("repo.maven.apache.org", "repo1.maven.org"),
    *("plugins.gradle.org", "plugins-artifacts.gradle.org"),
    *("services.gradle.org", "downloads.gradle.org"),
    "release-assets.githubusercontent.com",  # where Gradle's wrapper is sent for Gradle itself
)
# For each kind of index, a page or a small package that no stranger can write to.
_PAGES = ("pip/", "semver", "config.json")
_PACKAGES = ("rsc.io/quote/@v/v1.5.2.zip", "junit/junit/4.13.2/junit-4.13.2.jar", "gems/rake-13.0.6.gem")
_DOWNLOAD = re.compile(r"""(?:href=["'](?=[^"'#]+\.whl[#"'])|"(?:tarball|dl)": *")([^"'#{]+)""")
_PROJECT = re.compile(r"""href=["']((?:/?\w[\w.-]*/)+)["']""")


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
        # The other addresses are a lock file's, and so are those of the downloads already.
        named = (url for url in self._named if url.endswith("/"))
        indexes = list(dict.fromkeys(f"{url.rstrip('/')}/" for url in (*await self._ask_managers(), *named)))
        unknown = [url for url in indexes if url.split("/")[2] not in DEFAULTS][:MAX_INDEXES]
        downloads = [url for found in await asyncio.gather(*map(self._downloads, unknown)) for url in found]
        hosts = to_read([*indexes, *public_names(downloads)]) | Hosts(readable=DEFAULTS)
        self._log.info(f"Registries that commands can read: {', '.join(hosts.readable)}.")
        return Hosts(readable=hosts.readable)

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

    async def _downloads(self, index: str) -> list[str]:
        """The addresses on the way to one download. A private Python index may lack pip, and lists its projects."""
        found: list[str] = []
        with suppress(httpx2.HTTPError, httpx2.InvalidURL, ValueError, TimeoutError):
            async with asyncio.timeout(INDEX_SECONDS):
                pages = [index + name for name in (*_PAGES, *_PACKAGES)] + ([index] if "simple" in index else [])
                for page in pages:
                    answer = await self._http.get(page, follow_redirects=True)
                    if not answer.is_success:
                        continue
                    if links := _DOWNLOAD.findall(answer.text):
                        found += (str(answer.url), *public_names([urljoin(str(answer.url), links[-1])]))
                        for download in found[1:]:
                            found.append(urljoin(download, (await self._http.head(download)).headers.get("location")))
                        break
                    if page.endswith(_PACKAGES) and "html" not in answer.headers.get("content-type", ""):
                        found.append(str(answer.url))
                        break
                    if page == index:
                        pages += (urljoin(index, project) for project in _PROJECT.findall(answer.text)[-1:])
        return found
