"""Which values in a custom tool's `env` are redacted. Nothing says which of them came from `secrets`."""

import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import unquote

from handbell.sandbox.environment import looks_secret
from handbell.text.redact import SHORTEST_SECRET
from handbell.tools.custom.declared import Entry

LONG = 16  # characters
_URL_OR_PATH = re.compile(r"(?:[a-z][a-z0-9+.-]*://[\w.:-]+|~|\.{1,2})?(?:/[\w.~-]*)*", re.ASCII)
_WORD = re.compile(r"[A-Za-z0-9]+")
# The secret within a longer value, which an error may quote alone: a URL's password, a parameter, a bearer token.
_PART = re.compile(
    r"://[^\s/:@]*:([^\s/@]+)@|(?:token|key|secret|password|pwd|sig)=([^\s&;]+)|(?:bearer|basic) (\S+)", re.I
)


def env_secrets(entries: Iterable[Entry], job_variables: Mapping[str, str]) -> Iterator[str]:
    """What looks secret by its name or value, and any other long value that is not plainly public."""
    public = {value for name, value in job_variables.items() if _is_about_the_job(name, value)}
    for entry in entries:
        for name, value in entry.env.items():
            if _is_secret(name, value.strip()) and value.strip() not in public:
                yield value
                yield from (unquote(part) for parts in _PART.findall(value) for part in parts if part)


def _is_about_the_job(name: str, value: str) -> bool:
    return name.startswith(("GITHUB_", "RUNNER_")) and not looks_secret(name, value)


def _is_secret(name: str, value: str) -> bool:
    if len(value) < SHORTEST_SECRET:
        return False
    if looks_secret(name, value) or any(map(_looks_random, _WORD.findall(value))):
        return True
    return len(value) >= LONG and not _URL_OR_PATH.fullmatch(value)


def _looks_random(word: str) -> bool:
    """Letters and digits in a long run, or in a shorter one with both cases."""
    has_both_cases = word not in (word.lower(), word.upper())
    return not word.isalpha() and len(word) >= (SHORTEST_SECRET if has_both_cases else LONG)
