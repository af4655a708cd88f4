"""The hidden comment by which handbell knows its own posts: `<!-- handbell:v1 kind=answer branch=claude/fix -->`.

Posts outlive releases, so the format is fixed: values are percent-encoded, empty ones are left out, and a reader
ignores names that it does not know. A new field needs no new version.
"""

import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal, get_args
from urllib.parse import quote, unquote

VERSION = "1"

Kind = Literal["answer", "part", "finding", "review"]

_MARKER = re.compile(r"<!-- handbell:v(?P<version>\d+)(?P<fields>(?>(?: \w++=[\w%/.~-]*+)*)) -->", re.ASCII)


@dataclass(frozen=True)
class Marker:
    kind: Kind
    sticky: str = ""
    branch: str = ""
    base: str = ""
    fingerprint: str = ""
    lines: str = ""  # of a review: for each `fingerprint`, that of its line alone
    job: str = ""  # the workflow, job and matrix entry that made a review, a finding or a summary
    run: str = ""  # the attempt that made a review or a summary, in which other steps may have the same `job`
    diff: str = ""  # with `skip_unchanged`: the fingerprint of the diff on which the run finished
    findings: str = ""  # and how many it made
    request: str = ""  # the key of the post that started the run
    took: str = ""  # the keys of those that it took while it worked, with `/` between them
    listens: str = ""  # while the run works and listens: its `job`
    cost: str = ""  # in dollars. A sticky comment has one for each of its runs, with `/` between them

    @property
    def costs(self) -> list[float]:
        return [float(amount) for amount in self.cost.split("/") if re.fullmatch(r"\d+(\.\d+)?", amount, re.ASCII)]

    def finished_on(self, diff: str, findings: int) -> "Marker":
        return replace(self, diff=diff, findings=str(findings)) if diff else self

    def __str__(self) -> str:
        pairs = " ".join(f"{name}={quote(value)}" for name, value in asdict(self).items() if value)
        return f"<!-- handbell:v{VERSION} {pairs} -->"


def read_marker(body: str) -> Marker | None:
    """The marker that ends a post. One anywhere else is somebody's quotation."""
    _, opening, rest = body.rstrip().rpartition("<!--")
    match = _MARKER.fullmatch(opening + rest)
    if not match or match["version"] != VERSION:
        return None
    given = dict(pair.split("=") for pair in match["fields"].split())
    values: dict[str, Any] = {field.name: unquote(given.get(field.name, "")) for field in fields(Marker)}
    return Marker(**values) if values["kind"] in get_args(Kind) else None


def strip_markers(text: str) -> str:
    """Removes markers of every version. One that forms when another is cut out of its middle is shown as text."""
    return _MARKER.sub(lambda match: "&lt;" + match[0][1:], _MARKER.sub("", text))


def outgoing(text: str, redact: Callable[[str], str]) -> str:
    """Removes markers and secrets, and changes nothing else: code and suggestions must arrive as written."""
    # In this order, because removing a marker could join the halves of a secret.
    return redact(strip_markers(text))
