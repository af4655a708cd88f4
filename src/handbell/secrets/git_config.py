"""Reads git's configuration, finds the credentials in it, and takes them out so that all else stays as it is."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import unquote

from handbell.boot.git_settings import HIDDEN_MARK
from handbell.domain.job import Job
from handbell.secrets.matcher import Matcher, secret_lines

_MIN_TOKEN_LENGTH = 36  # a URL with one word before the @ may only be naming a user
_URL = re.compile(r"(?P<scheme>https?://)(?P<user>[^\s/@\"]+)@(?P<host>[^\s/\"]+)")
_AUTHORIZATION = re.compile(r"authorization:\s*(\w+)\s+(\S+)", re.IGNORECASE)
_SYNTAX = re.compile(
    r"""
      [#;][^\n]*
    | \[ (?P<section>[\w.-]++) (?: [ \t]+ "(?P<subsection> (?>(?:[^"\\\n]|\\.)*) )" )? \]
    | (?P<key>[A-Za-z][\w-]*+) [ \t]*
      (?: = (?P<value> (?>(?: "(?>(?:[^"\\\n]|\\\r?\n|\\.)*)" | \\\r?\n | \\. | [^"\\\r\n#;] )*) ) )?
    """,
    re.VERBOSE,
)
_QUOTING = re.compile(r'\\\r?\n|\\(.)|"')


@dataclass(frozen=True)
class ConfigEntry:
    section: str  # in lower case, like the key
    subsection: str
    key: str
    value: str
    start: int
    end: int


def entries(text: str) -> Iterator[ConfigEntry]:
    section = subsection = ""
    for match in _SYNTAX.finditer(text):
        if match["section"]:
            section, subsection = match["section"].lower(), _unquote(match["subsection"] or "")
        elif match["key"]:
            value = _unquote((match["value"] or "").strip())
            yield ConfigEntry(section, subsection, match["key"].lower(), value, *match.span())


def _unquote(text: str) -> str:
    return _QUOTING.sub(r"\1", text)


def upstreams(original: str, current: str) -> str:
    """The sections to add to `original` so that new branches keep tracking the remotes that it already had."""
    before = list(entries(original))
    remotes = {entry.subsection for entry in before if entry.section == "remote"}
    tracking = {entry.subsection for entry in before if entry.section == "branch" and entry.key == "merge"}
    now = {(entry.subsection, entry.key): entry.value for entry in entries(current) if entry.section == "branch"}
    return "".join(
        f"[branch {_quote(branch)}]\n\tremote = {_quote(remote)}\n\tmerge = {_quote(merge)}\n"
        for (branch, key), remote in now.items()
        if key == "remote" and remote in remotes and branch not in tracking and (merge := now.get((branch, "merge")))
    )


def _quote(text: str) -> str:
    return '"{}"'.format(re.sub(r'["\\]', r"\\\g<0>", text))


def find_credentials(text: str, job: Job) -> set[str]:
    """What lets its holder into the runner's server, in a header or a URL."""
    headers = (entry.value for entry in entries(text) if entry.key == "extraheader" and _applies(entry.subsection, job))
    found = [*_in_urls(text, job), *(secret for header in headers for secret in _in_header(header))]
    return secret_lines("\n".join(found))


def find_repositories(text: str, job: Job) -> Iterator[tuple[str, str]]:
    """Each remote on the runner's server as `owner/name` in lower case, with the token in its URL if there is one."""
    for entry in entries(text):
        if entry.section == "remote" and entry.key in ("url", "pushurl"):
            url = _URL.sub(r"\g<scheme>\g<host>", entry.value)
            if url and _applies(url, job):
                name = url[len(job.server_url) :].strip("/").lower().removesuffix(".git")
                yield name, next(_in_urls(entry.value, job), "")


def without_credentials(text: str, known: Matcher, job: Job) -> str:
    """What a killed run leaves, since its placeholders would be turned down."""
    hidden = _URL.sub(lambda url: url["scheme"] + url["host"] if known.within(url["user"]) else url[0], text)
    for entry in reversed(list(entries(hidden))):
        if known.within(entry.value):
            hidden = hidden[: entry.start] + hidden[entry.end :]
    hidden = known.drop_lines(hidden)  # comments
    return f"{hidden}\n{HIDDEN_MARK}\n" if hidden != text and find_credentials(text, job) else hidden


def _in_urls(text: str, job: Job) -> Iterator[str]:
    for url in _URL.finditer(text):
        if url["host"].lower() == job.host.lower():
            yield from _in_login(unquote(url["user"]))


def _in_login(login: str) -> Iterator[str]:
    user, _, password = login.partition(":")
    if len(user) >= _MIN_TOKEN_LENGTH:
        yield user
    if password not in ("", "x-oauth-basic"):
        yield password


def _applies(url: str, job: Job) -> bool:
    return not url or f"{url}/".lower().startswith(f"{job.server_url}/".lower())


def _in_header(text: str) -> Iterator[str]:
    if header := _AUTHORIZATION.match(text):
        if header[1].lower() != "basic":
            yield header[2]
            return
        with suppress(ValueError):
            yield from _in_login(base64.b64decode(header[2]).decode())
