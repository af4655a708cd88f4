"""Takes what looks like a secret out of the settings of git or a package manager."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from handbell.secrets.guessing import looks_secret

_USER_IN_URL = re.compile(r"(?<=://)[^\s/@\"']+@")
_XML_ELEMENT = re.compile(r"<(?P<name>[\w.-]+)>(?P<value>(?>(?:[^<]|<!\[CDATA\[.*?\]\]>)*))</(?P=name)>", re.DOTALL)
_REFERENCE = re.compile(r"\$\{env\.\w+\}")
_SETTING = re.compile(r"""\s*(.*?)["']?(?:\s*=\s*|:\s+|\s+)["']?(.*?)["']?\s*""")


def without_secrets(path: Path, text: str, placeholders: Collection[str]) -> str:
    if path.suffix != ".xml":
        return "".join(_public_lines(text, placeholders))

    def public(element: re.Match[str]) -> str:
        name, value = element["name"], element["value"].strip()
        is_placeholder = _REFERENCE.fullmatch(value) or any(placeholder in value for placeholder in placeholders)
        # A `value` is that of an HTTP header.
        is_secret = name == "value" or looks_secret(name.replace(".", "_"), value)
        return f"<{name}/>" if is_secret and not is_placeholder else element[0]

    return _XML_ELEMENT.sub(public, _USER_IN_URL.sub("", text))


def _public_lines(text: str, placeholders: Collection[str]) -> Iterator[str]:
    for line in text.splitlines(keepends=True):
        if any(placeholder in line for placeholder in placeholders):
            yield line
            continue
        public = _USER_IN_URL.sub(lambda user: user[0] if user[0] == "git@" else "", line)
        setting = _SETTING.fullmatch(public)
        # Bundler's key for a login is the host's name, so only its value tells.
        is_secret = setting and (looks_secret(*setting.groups()) or re.fullmatch(r"[^\s:/]+:[^\s:/]{8,}", setting[2]))
        if public.lstrip().startswith("[") or not is_secret:
            yield public
