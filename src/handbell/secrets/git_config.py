"""Reads git's configuration syntax, keeping positions, so that one entry can be cut and all else stays as it is."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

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
