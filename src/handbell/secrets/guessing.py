"""Guesses which variables and settings are secrets, since nothing in a job says which came from `secrets`."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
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
_USER_IN_URL = re.compile(r"(?<=://)[^\s/@\"']+@")
_XML_ELEMENT = re.compile(r"<(?P<name>[\w.-]+)>(?P<value>(?>(?:[^<]|<!\[CDATA\[.*?\]\]>)*))</(?P=name)>", re.DOTALL)
_REFERENCE = re.compile(r"\$\{env\.\w+\}")
_LINE = re.compile(r"""\s*(.*?)["']?(?:\s*=\s*|:\s+|\s+)["']?(.*?)["']?\s*""")
_TOML_STRING = re.compile(r"""(?P<name>[\w-]+)["']?\s*=\s*(?P<value>(\"{3}|'{3})(?s:.*?)\3|"(?:[^"\\]|\\.)*"|'.*?')""")
# Gradle's other properties are mostly logins and keys, under any name.
_GRADLE_PROPERTY = re.compile(r"\s*(#|$|org\.gradle\.|kotlin\.|android\.|\S+\s*=\s*https?://[^?]*$)")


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


def without_secrets(path: Path, text: str, placeholders: Collection[str]) -> str:
    """The file stays readable to its program. A value that is a placeholder is no secret."""

    def public_string(pair: re.Match[str]) -> str:
        is_secret = looks_secret(*pair.group("name", "value")) and not _has(pair[0], placeholders)
        return pair[0].removesuffix(pair["value"]) + '""' if is_secret else pair[0]

    def public(element: re.Match[str]) -> str:
        name, value = element["name"], element["value"].strip()
        is_placeholder = _REFERENCE.fullmatch(value) or _has(value, placeholders)
        # A `value` is that of an HTTP header.
        is_secret = name == "value" or looks_secret(name.replace(".", "_"), value)
        return f"<{name}/>" if is_secret and not is_placeholder else element[0]

    text = _USER_IN_URL.sub(lambda user: user[0] if user[0] == "git@" or _has(user[0], placeholders) else "", text)
    if path.suffix == ".xml":
        return _XML_ELEMENT.sub(public, text)
    if path.suffix == ".toml":
        return _TOML_STRING.sub(public_string, text)
    if ".gradle" in path.suffixes:  # a script can spell a secret in any way
        return "" if looks_secret(text, text) else text
    return "".join(line for line in text.splitlines(True) if _has(line, placeholders) or _is_public(path, line))


def _is_public(path: Path, line: str) -> bool:
    if path.suffix == ".properties" and not _GRADLE_PROPERTY.match(line):
        return False
    if line.lstrip().startswith("[") or not (setting := _LINE.fullmatch(line)) or not setting[2]:
        return True
    # Bundler's key for a login is the host's name, so only its value tells.
    return not (looks_secret(*setting.groups()) or re.fullmatch(r"[^\s:/]+:[^\s:/]{8,}", setting[2]))


def _has(text: str, placeholders: Collection[str]) -> bool:
    return any(placeholder in text for placeholder in placeholders)
