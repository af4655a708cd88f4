"""The package registries that commands can read.

The job, the machine's settings and the trusted commit name some. For the others each package manager is asked for its
index, and the index for its downloads.
"""

import asyncio
import json
import re
import tomllib
from asyncio.subprocess import PIPE
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from urllib.parse import urljoin

import httpx2

from handbell.domain.origin import Origin
from handbell.domain.policy import Hosts
from handbell.git.command import Git
from handbell.runner.processes import Processes
from handbell.runner.services import Services
from handbell.sandbox.committed import leaves, read_files, search
from handbell.sandbox.namespaces import Namespaces, SandboxUnavailable
from handbell.sandbox.network import WEB_PORTS
from handbell.sandbox.toolchains import manager_settings
from handbell.sandbox.view import ViewEntry
from handbell.secrets.credential_files import read_text
from handbell.text.templating import render

_URL = re.compile(r"""https?://[^"'\s,|<>){}]+""", re.IGNORECASE)
_NAME = re.compile(r"[a-z0-9_-]+(\.[a-z0-9_-]+)*")
_LOCAL = ("localhost", "127.0.0.1", "0.0.0.0")
_INDEX_VARIABLE = re.compile(
    r"(PIP|UV|PDM)_\w*(INDEX|INDEX_URL|FIND_LINKS|PYPI_URL)|(P?NPM_CONFIG|YARN|COREPACK|BUN_CONFIG)_\S*REGISTRY(_SERVER)?"
    r"|GOPROXY|GOSUMDB|CARGO_REGISTRIES_\w+_INDEX|BUNDLE_MIRROR__\w+|HEX_MIRROR|PUB_HOSTED_URL|MVNW_REPOURL",
    re.IGNORECASE,
)
_SYSTEM_SETTINGS = (Path("/etc/pip.conf"), Path("/etc/npmrc"), Path("/etc/uv/uv.toml"))
_LOCK_FILES = "package.json package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml uv.lock poetry.lock"
_BUILD_FILES = """
    .npmrc .yarnrc .yarnrc.yml pnpm-workspace.yaml bunfig.toml pyproject.toml uv.toml Pipfile tox.ini *requirements*.txt
    requirements/*.txt Cargo.lock .cargo/config .cargo/config.toml Gemfile Gemfile.lock gems.locked .bundle/config
    pom.xml .mvn/*.xml *.gradle *.gradle.kts *-wrapper.properties
"""
# The keys that say where a package comes from. Its description or its link to a sponsor is no match.
# A lock file has thousands of paths and few hosts, so the match ends with the host.
_LOCKED = (
    r"""("resolved": *"|^ +resolved "?|^ +resolution: ("[^" ]*@|\{.*tarball: )"""
    r"""|^(url|(source = |sdist = | +)\{ (url|registry|git)) = ")(git\+)?https?://[^/"'[:space:]]+"""
)
_TARBALL = r'": *"https?://[^"]+\.(tgz|tar\.gz)"'
_COMMENT = re.compile(r"<!--(?s:.*?)-->|(?:^|\s)(?:/\*(?s:.*?)\*/|(?:[#;]|//).*)", re.MULTILINE)
_TOML_KEY = re.compile(r"(?!.*(urls|publish)).*(index|find-links|registr|scopes|sources?\.|dependenc|pypi\.)")
_XML_SECTION = re.compile(r"<(mirrors|repositories|pluginRepositories)>.*?</\1>", re.DOTALL)
_GRADLE_BLOCK = re.compile(r"\b(?:maven|ivy) *(?:\([^)]*|\{(?:[^{}]|\{[^{}]*\})*)")
# In any other file: a line that names a registry, or that goes on with a list of them.
_LINE = re.compile(
    r"^(?:(?:(?!://).)*(?:registry|index|find-links|mirror|source|remote:|GO(?:PROXY|SUMDB)| @ "
    r"|(?:distribution|wrapper)Url)|[ \t]*(?:-[efi]? *)?(?=http)).*",
    re.IGNORECASE | re.MULTILINE,
)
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


def urls_in(text: str) -> list[str]:
    return _URL.findall(text)


def job_registries(variables: Mapping[str, str]) -> list[str]:
    """The addresses that the job's variables and the package managers' settings name."""
    values = [value for name, value in variables.items() if _INDEX_VARIABLE.fullmatch(name)]
    files = (*manager_settings(variables), *_SYSTEM_SETTINGS)
    return indexes_in([*values, *(_naming_registries(file, read_text(file.resolve())) for file in files)])


async def committed_registries(git: Git, commit: str) -> list[str]:
    """The addresses that a commit's lock files and build files name, at any depth."""
    locks, builds = ([f"**/{name}" for name in names.split()] for names in (_LOCK_FILES, _BUILD_FILES))
    locked, files = await asyncio.gather(
        search(git, commit, locks, "-h", "--only-matching", "-e", _LOCKED, "-e", _TARBALL),
        read_files(git, commit, builds, containing="://"),
    )
    built = (_naming_registries(Path(name), text) for name, text in files.items())
    return public_names(dict.fromkeys([*indexes_in(built), *urls_in(locked)]))


def indexes_in(texts: Iterable[str]) -> list[str]:
    return [f"{url.rstrip('/')}/" for text in texts for url in urls_in(text)]


def _naming_registries(file: Path, text: str) -> str:
    """The parts of a package manager's file that say where packages come from."""
    if file.suffix == ".toml" or file.name in ("Pipfile", "config"):
        with suppress(ValueError):  # Cargo's `config` is TOML, and Bundler's is not
            return "\n".join(value for keys, value in leaves(tomllib.loads(text)) if _TOML_KEY.match(".".join(keys)))
    text = _COMMENT.sub("", text)
    if file.suffix == ".xml":
        sections = "\n".join(section[0] for section in _XML_SECTION.finditer(text))
        properties = dict(re.findall(r"<([\w.-]+)>\s*(http[^<\s]*)", text))
        return re.sub(r"\$\{(.*?)\}", lambda name: properties.get(name[1], ""), sections)
    pattern = _GRADLE_BLOCK if ".gradle" in file.suffixes else _LINE
    return "\n".join(pattern.findall(text.replace("\\:", ":")))


def public_names(urls: Iterable[str]) -> list[str]:
    """What a repository or an index says opens no IP address and no port of the machine, only names."""
    hosts = ((url, origin.host) for url in urls for origin in _origins([url]))
    return [url for url, host in hosts if host not in _LOCAL and not host.rpartition(".")[2].isdecimal()]


def to_read(urls: Iterable[str]) -> Hosts:
    origins = list(_origins(urls))
    names = (each.host if each.port in WEB_PORTS else each.authority for each in origins if each.host not in _LOCAL)
    ports = (each.port for each in origins if each.host in _LOCAL)
    return Hosts(readable=tuple(dict.fromkeys(names)), ports=tuple(dict.fromkeys(ports)))


def service_ports(variables: Mapping[str, str]) -> Hosts:
    services = json.loads(variables.get("HANDBELL_SERVICES") or "null") or {}
    ports = (str(port) for service in services.values() for port in (service.get("ports") or {}).values())
    return Hosts(ports=tuple(int(port) for port in ports if port.isdecimal()))


def _origins(urls: Iterable[str]) -> Iterator[Origin]:
    for url in urls:
        with suppress(ValueError):
            if _NAME.fullmatch((origin := Origin.of(url)).host):
                yield origin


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
                kind = (answer := await http.get(page, follow_redirects=True)).headers.get("content-type", "")
                if not answer.is_success or (page.endswith("/") and "json" in kind):  # npm's "pip" is a stranger's
                    continue
                if links := _DOWNLOAD.findall(answer.text):
                    found += (str(answer.url), *public_names([urljoin(str(answer.url), links[-1])]))
                    return found + [urljoin(url, (await http.head(url)).headers.get("location")) for url in found[1:]]
                if page.endswith(_PACKAGES) and "html" not in kind:
                    return [str(answer.url)]
                if page == index:
                    pages += (urljoin(index, project) for project in _PROJECT.findall(answer.text)[-1:])
    return found
