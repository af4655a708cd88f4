"""Finds the credentials in the text of a git configuration, and takes them out so that git can still read it."""

import base64
import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import unquote

from handbell.domain.job import Job
from handbell.sandbox.credential_files import read_text
from handbell.sandbox.git_config import entries
from handbell.sandbox.known_secrets import KnownSecrets, telling_lines

# Stands where a credential for the runner's server was. `recover.py` looks for it.
HIDDEN_MARK = "# handbell: credential hidden"
_MIN_TOKEN_LENGTH = 36  # a URL with one word before the @ may only be naming a user
_URL = re.compile(r"(?P<scheme>https?://)(?P<user>[^\s/@\"]+)@(?P<host>[^\s/\"]+)")
_AUTHORIZATION = re.compile(r"authorization:\s*(\w+)\s+(\S+)", re.IGNORECASE)
_CHECKOUT_KEY = re.compile(r'-i "\$RUNNER_TEMP/([\w-]+)"')


def find_credentials(text: str, job: Job) -> set[str]:
    """What lets its holder into the runner's server, in each form that the text gives away."""
    headers = (entry.value for entry in entries(text) if entry.key == "extraheader" and _applies(entry.subsection, job))
    found = [*_in_urls(text, job), *(secret for header in headers for secret in _in_header(header))]
    return telling_lines("\n".join(found))


def find_ssh_key(text: str, job: Job) -> set[str]:
    """The lines of the key that actions/checkout keeps for its `ssh-key` input."""
    commands = (entry.value for entry in entries(text) if entry.key == "sshcommand")
    keys = (read_text(job.temp / name) for command in commands for name in _CHECKOUT_KEY.findall(command))
    return telling_lines("\n".join(keys))


def without_credentials(text: str, known: KnownSecrets, job: Job) -> str:
    hidden = _URL.sub(lambda url: url["scheme"] + url["host"] if known.within(url["user"]) else url[0], text)
    for entry in reversed(list(entries(hidden))):
        if any(map(known.within, (entry.value, *_in_header(entry.value)))):
            hidden = hidden[: entry.start] + hidden[entry.end :]
    hidden = known.drop_lines(hidden)  # comments
    return f"{hidden}\n{HIDDEN_MARK}\n" if hidden != text and find_credentials(text, job) else hidden


def _in_urls(text: str, job: Job) -> Iterator[str]:
    for url in _URL.finditer(text):
        if url["host"].lower() == job.host.lower():
            user, _, password = unquote(url["user"]).partition(":")
            if len(user) >= _MIN_TOKEN_LENGTH:
                yield user
            if password != "x-oauth-basic":
                yield password


def _applies(url: str, job: Job) -> bool:
    return not url or f"{url}/".lower().startswith(f"{job.server_url}/".lower())


def _in_header(text: str) -> Iterator[str]:
    if header := _AUTHORIZATION.match(text):
        yield header[2]
        if header[1].lower() == "basic":
            with suppress(ValueError):
                yield base64.b64decode(header[2]).decode().partition(":")[2]
