"""Takes what looks like a secret out of the settings of git or a package manager."""

import re
from collections.abc import Collection
from pathlib import Path

from handbell.secrets.guessing import looks_secret

_USER_IN_URL = re.compile(r"(?<=://)[^\s/@\"']+@")
_XML_ELEMENT = re.compile(r"<(?P<name>[\w.-]+)>(?P<value>(?>(?:[^<]|<!\[CDATA\[.*?\]\]>)*))</(?P=name)>", re.DOTALL)
_REFERENCE = re.compile(r"\$\{env\.\w+\}")
_SETTING = re.compile(r"""\s*(.*?)["']?(?:\s*=\s*|:\s+|\s+)["']?(.*?)["']?\s*""")
_TOML_STRING = re.compile(r"""(?P<name>[\w-]+)["']?\s*=\s*(?P<value>(\"{3}|'{3})(?s:.*?)\3|"(?:[^"\\]|\\.)*"|'.*?')""")
# Gradle's other properties are mostly logins and keys, under any name.
_GRADLE_PROPERTY = re.compile(r"\s*(#|$|org\.gradle\.|kotlin\.|android\.|\S+\s*=\s*https?://[^?]*$)")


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
    if line.lstrip().startswith("[") or not (setting := _SETTING.fullmatch(line)):
        return True
    # Bundler's key for a login is the host's name, so only its value tells.
    return not (looks_secret(*setting.groups()) or re.fullmatch(r"[^\s:/]+:[^\s:/]{8,}", setting[2]))


def _has(text: str, placeholders: Collection[str]) -> bool:
    return any(placeholder in text for placeholder in placeholders)
