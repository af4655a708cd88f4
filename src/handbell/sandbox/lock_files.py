"""Reads from a commit's lock files and build files where its packages come from."""

import asyncio
import re
from collections.abc import Sequence

from handbell.git.command import Git

_URL = r"""(git\+|sparse\+|registry\+)?https?\\?://[^"'<)[:space:]]+"""
_ORIGIN = r"""(git\+)?https?://[^/"'[:space:]]+"""  # a lock file has thousands of paths, and few hosts
_LOCK_FILES = ("package-lock.json", "npm-shrinkwrap.json", "yarn.lock", "pnpm-lock.yaml", "uv.lock", "poetry.lock")
_BUILD_FILES = """
    .npmrc .yarnrc .yarnrc.yml pnpm-workspace.yaml pyproject.toml uv.toml Pipfile tox.ini *requirements*.txt Cargo.lock
    .cargo/config.toml Gemfile Gemfile.lock gems.locked pom.xml *.gradle *.gradle.kts *-wrapper.properties
""".split()  # noqa: SIM905
# Each is a key that says where packages come from. A package's description or its link to a sponsor is no match.
_LOCK_KEYS = (
    r"""("resolved": *"|^ +resolved "?|^ +resolution: ("[^" ]*@|\{.*tarball: )"""
    r"""|^(url|(source = |sdist = | +)\{ (url|registry|git)) = ")"""
)
_BUILD_KEYS = (
    r"""^[^#;]*(registry|npmRegistryServer|index|(index|INDEX)[-_](url|URL)|find-links|distributionUrl|wrapperUrl)"""
    r"""["']?[ =:]+["']?|^(-i|url =|source =|source) ["']?|^ +remote: """
    r"""|(maven ?\(|maven \{ url|url ?=? uri\(|url) ?["']"""
)
_POM_TAGS = r"</?(repositories|pluginRepositories)>|<url>https?://[^<]+"
_POM_REPOSITORIES = re.compile(r"<(repositories|pluginRepositories)>.*?</\1>", re.DOTALL)
_POM_TAG = re.compile(r"^<.*", re.MULTILINE)


async def registry_lines(git: Git, commit: str) -> str:
    """The parts of lines that name a registry, from files at any depth."""
    locked, built = await asyncio.gather(
        _search(git, commit, _LOCK_FILES, _LOCK_KEYS + _ORIGIN),
        _search(git, commit, _BUILD_FILES, f"({_BUILD_KEYS}){_URL}|{_POM_TAGS}"),
    )
    poms = (section[0] for section in _POM_REPOSITORIES.finditer(built))
    # Bundler reads a source's list of gems from this name below it.
    gem_lists = (f"https://index.{host}" for host in re.findall(r"remote: https://([\w.-]+)", built))
    others = _POM_TAG.sub("", built).replace("\\:", ":")
    return "\n".join([*sorted(set(locked.splitlines())), *poms, *gem_lists, others])


async def _search(git: Git, commit: str, names: Sequence[str], pattern: str) -> str:
    """The files count as text even if their attributes say otherwise. Those of committed packages do not count."""
    options = ("--text", "-h", "--only-matching", "--no-color", "--no-line-number", "--no-column", "--extended-regexp")
    paths = [f":(top,glob)**/{name}" for name in names]
    paths += (f":(top,glob,exclude)**/{folder}/**" for folder in ("node_modules", "vendor", "third_party"))
    return await git.find("--no-literal-pathspecs", "grep", *options, "-e", pattern, commit, "--", *paths)
