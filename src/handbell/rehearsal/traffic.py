"""The requests that the local GitHub has seen, and the faults that await the next ones."""

import base64
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(kw_only=True)
class Seen:
    method: str
    path: str  # without /api/v3
    query: Mapping[str, str]
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(default=b"", repr=False)  # not kept for git
    status: int = 0  # until it is answered

    def __str__(self) -> str:
        return f"{self.method} {self.path}"

    @property
    def json(self) -> Any:
        return json.loads(self.body or "{}")

    @property
    def token(self) -> str:
        scheme, _, value = self.headers.get("authorization", "").partition(" ")
        return base64.b64decode(value).decode().partition(":")[2] if scheme.lower() == "basic" else value

    @property
    def is_write(self) -> bool:
        if self.path.endswith("/graphql"):
            return bool(re.search(r"^\s*mutation\b", self.json.get("query", ""), re.MULTILINE))
        return self.method not in ("GET", "HEAD") and not self.path.endswith(("/git-upload-pack", "/objects/batch"))


@dataclass(kw_only=True)
class Fault:
    """What happens to the requests whose `METHOD /path` contains `pattern`, from the `nth` of them on."""

    pattern: str = ""
    status: int | None = 502  # None: the usual answer; 0: the connection breaks
    nth: int = 1
    times: float = 1  # math.inf for ever
    after: bool = False  # the request takes effect, and only its answer is lost
    delay: float = 0
    json: Any = None
    headers: Mapping[str, str] = field(default_factory=dict)
    then: Callable[[], object] | None = None  # called when the fault applies: expire a token, move a branch
    matches: int = 0

    def applies_to(self, request: Seen) -> bool:
        if not re.search(self.pattern, str(request)):
            return False
        self.matches += 1
        return self.nth <= self.matches < self.nth + self.times
