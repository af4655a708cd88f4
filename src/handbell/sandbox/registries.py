"""Finds the registries that no file names: asks each package manager for its index, and the index for its downloads."""

import asyncio
import re
from asyncio.subprocess import PIPE
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from urllib.parse import urljoin

import httpx2

from handbell.domain.sandbox import Hosts
from handbell.runner.processes import Processes
from handbell.runner.services import Services
from handbell.sandbox.hosts import indexes_in, public_names, to_read
from handbell.sandbox.namespaces import Namespaces, SandboxUnavailable
from handbell.sandbox.view import ViewEntry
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


async def find_registries(
    services: Services,
    named: Sequence[str],
    pristine: Namespaces,
    view: Sequence[ViewEntry],
    processes: Processes,
    env: Mapping[str, str],
) -> Hosts:
    """By now the agent may have written anything. So the managers run in the `pristine` namespaces, which have no
    network, and show the agent's `view` of the machine as the run found it, without any folder whose changes last."""
    shared = [path for kind, path, *_ in view if kind in ("shared", "read_only")]
    kept = [entry for entry in view if not any(map(Path(entry[1]).is_relative_to, shared))]
    try:
        await pristine.build([*kept, *(("empty", path) for path in shared if Path(path).is_dir())])
        answers = await _ask_managers(replace(processes, env={**env}, sandbox=pristine))
    except SandboxUnavailable as error:
        services.log.warning(f"The package managers could not be asked ({error}). List their hosts in `allowed_hosts`.")
        answers = []
    pristine.release()
    # An address without a slash is a lock file's, and so is that of the downloads already.
    indexes = dict.fromkeys([*answers, *(url for url in named if url.endswith("/"))])
    unknown = [url for url in indexes if url.split("/")[2] not in DEFAULTS][:MAX_INDEXES]
    downloads = chain(*await asyncio.gather(*(_downloads(services.http, url) for url in unknown)))
    hosts = Hosts(readable=to_read([*indexes, *public_names(downloads)]).readable) | Hosts(readable=DEFAULTS)
    services.log.info(f"Registries that commands can read: {', '.join(hosts.readable)}.")
    return hosts


async def _ask_managers(processes: Processes) -> list[str]:
    shell = await processes.start(["/bin/sh", "-c", render("sandbox/ask_managers.sh")], cwd=Path("/"), stdout=PIPE)
    processes.spare(shell)
    assert shell.stdout
    lines = []
    with suppress(TimeoutError):  # one manager that hangs does not cost the others' answers
        async with asyncio.timeout(ASK_SECONDS):
            async for line in shell.stdout:
                lines.append(line.decode(errors="replace"))
    return indexes_in(lines)


async def _downloads(http: httpx2.AsyncClient, index: str) -> list[str]:
    """The addresses on the way to one download. A private Python index may lack pip, and lists its projects."""
    found: list[str] = []
    pages = [index + name for name in (*_PAGES, *_PACKAGES)] + ([index] if "simple" in index else [])
    with suppress(httpx2.HTTPError, httpx2.InvalidURL, ValueError, TimeoutError):
        async with asyncio.timeout(INDEX_SECONDS):
            for page in pages:
                if not (answer := await http.get(page, follow_redirects=True)).is_success:
                    continue
                if links := _DOWNLOAD.findall(answer.text):
                    found += (str(answer.url), *public_names([urljoin(str(answer.url), links[-1])]))
                    return found + [urljoin(url, (await http.head(url)).headers.get("location")) for url in found[1:]]
                if page.endswith(_PACKAGES) and "html" not in answer.headers.get("content-type", ""):
                    return [str(answer.url)]
                if page == index:
                    pages += (urljoin(index, project) for project in _PROJECT.findall(answer.text)[-1:])
    return found
