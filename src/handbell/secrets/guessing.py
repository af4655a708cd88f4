"""Guesses which values are secrets, since nothing in a job says which of them came from `secrets`."""

import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import unquote

from handbell.secrets.matcher import SHORTEST_SECRET, TOKEN_SHAPES

Variables = Iterable[tuple[str, str]]
LONG = 16  # characters
_SECRET_NAME = re.compile(
    r"SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|TOKEN(?!IZER)|WEBHOOK|CONNECTION_?STRING|AUTHORIZATION|_PWD$"
    r"|(API|ACCESS|PRIVATE)KEY|(^|[_-])(KEYS?|PAT|PASS|AUTH|CREDS|DSN|COOKIE|JWT|HEADERS)([_-]|$)",
    re.IGNORECASE,
)
# A switch or a count, such as MAX_THINKING_TOKENS, is no secret whatever its name.
_SETTING = re.compile(r"\w+=(true|false|[01]?)|\w+_(TOKENS|MS)=\d+|GIT_CONFIG_KEY_\d+=.*", re.IGNORECASE)
_SECRET_VALUE = re.compile(
    r"://[^\s/:@]*:[^\s/@]+@|PRIVATE KEY( BLOCK)?-----|\b(password|pwd|accountkey)=|\bauthorization:", re.IGNORECASE
)
# Its options lead to no other host, and carry no other address or login.
_LOCAL_URL = re.compile(
    r"([\w+:-]+://([^\s/?#@]*@)?|[^\s/?#@]*@tcp\()(localhost|127\.0\.0\.1|\[::1\])(:\d+)?\)?"
    r"([/?;]((?!://|host(addr)?=)[^\s@])*)?",
    re.IGNORECASE,
)
_URL_OR_PATH = re.compile(r"(?:[a-z][a-z0-9+.-]*://[\w.:-]+|~|\.{1,2})?(?:/[\w.~-]*)*", re.ASCII)
_WORD = re.compile(r"[A-Za-z0-9]+")
_PLAIN_WORDS = re.compile(r"[A-Za-z_ -]+")
# The secret within a longer value, which an error may quote alone: a URL's password, a parameter, a bearer token.
_PART = re.compile(
    r"://[^\s/:@]*:([^\s/@]+)@|(?:token|key|secret|password|pwd|sig)=([^\s&;]+)|(?:bearer|basic) (\S+)", re.I
)


def looks_secret(name: str, value: str) -> bool:
    named = _SECRET_NAME.search(name) and not _SETTING.fullmatch(f"{name}={value}")
    return bool(named or _SECRET_VALUE.search(value)) or TOKEN_SHAPES.within(value)


def needs_withholding(name: str, value: str) -> bool:
    """The login of the job's own test database does not."""
    return looks_secret(name, value) and (not _LOCAL_URL.fullmatch(value) or TOKEN_SHAPES.within(value))


def tool_values(env: Variables, job_variables: Mapping[str, str]) -> Iterator[str]:
    """What to redact of a custom tool's `env`: what looks secret, and any long value that is not plainly public."""
    for _, value in _secret_variables(env, job_variables):
        yield value
        yield from _parts(value)


def tool_credentials(env: Variables, job_variables: Mapping[str, str]) -> Iterator[str]:
    """What no push may hold. Of a URL or a whole file, that is only the secret within.

    A needless redaction loses a word and a needless refusal loses a file, so a refusal takes more evidence.
    """
    for name, value in _secret_variables(env, job_variables):
        if inner := [*TOKEN_SHAPES.found_in(value.encode(errors="replace")), *_parts(value)]:
            yield from filter(_is_rare, inner)
        elif "\n" in value:
            yield from _generated_words(value)
        elif looks_secret(name, value):
            if _is_rare(value):
                yield value
        elif not name.upper().endswith("_ID"):
            yield from _generated_words(value)


def _secret_variables(env: Variables, job_variables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    public = {value for name, value in job_variables.items() if _is_about_the_job(name, value)}
    variables = ((name, value.strip()) for name, value in env)
    return ((name, value) for name, value in variables if _is_secret(name, value) and value not in public)


def _parts(value: str) -> list[str]:
    return [unquote(part) for parts in _PART.findall(value) for part in parts if part]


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


def _is_rare(value: str) -> bool:
    """Not a word such as a test database's password `postgres`, nor the place where a secret is kept."""
    if _URL_OR_PATH.fullmatch(value):
        return any(map(_looks_random, _WORD.findall(value)))
    return len(value) >= LONG or not _PLAIN_WORDS.fullmatch(value)


def _generated_words(value: str) -> list[str]:
    """Long runs of digits and both cases, which a hash or a UUID is not."""
    mixed = (word for word in _WORD.findall(value) if word not in (word.lower(), word.upper()))
    return [word for word in mixed if len(word) >= LONG and not word.isalpha()]
