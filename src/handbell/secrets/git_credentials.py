"""Finds the credentials in the text of a git configuration, and takes them out so that git can still read it."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

from handbell.boot.git_settings import HIDDEN_MARK
from handbell.domain.job import Job
from handbell.secrets.credential_files import read_text
from handbell.secrets.git_config import entries
from handbell.secrets.matcher import Matcher, secret_lines

_MIN_TOKEN_LENGTH = 36  # a URL with one word before the @ may only be naming a user
_URL = re.compile(r"(?P<scheme>https?://)(?P<user>[^\s/@\"]+)@(?P<host>[^\s/\"]+)")
_AUTHORIZATION = re.compile(r"authorization:\s*(\w+)\s+(\S+)", re.IGNORECASE)
_CHECKOUT_KEY = re.compile(r'-i "\$RUNNER_TEMP/([\w-]+)"')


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


def find_ssh_key(text: str, job: Job) -> set[str]:
    """The lines of the key that actions/checkout keeps for its `ssh-key` input."""
    commands = (entry.value for entry in entries(text) if entry.key == "sshcommand")
    keys = (read_text(job.temp / name) for command in commands for name in _CHECKOUT_KEY.findall(command))
    return secret_lines("\n".join(keys))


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
