"""What `recover.py` needs to know if this process is killed. The agent can read it, so it holds no secret."""

import json
import os
from pathlib import Path
from typing import Any, Literal

from handbell.boot.paths import replace_file


class Journal:
    """Note a change before making it."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "journal.json"
        self._notes: dict[str, Any] = {}

    def note_process(self) -> None:
        self._note(pid=os.getpid())

    def note(self, part: Literal["checkout", "work", "review"], value: dict[str, Any] | None) -> None:
        """Something for `salvage.py` to put back or to deliver."""
        self._note(**{part: value})

    def note_answer(self, answer_without_secrets: str) -> None:
        self._note(answer=answer_without_secrets)

    def note_delivered(self) -> None:
        """A second delivery would only overwrite the comment."""
        self._note(checkout=None, work=None, review=None)

    def note_posting(self, kind: str, number: int) -> None:
        """A comment whose id is not known yet."""
        self._note(comment={"kind": kind, "number": number})

    def note_comment(self, kind: str, id: int, sticky: str = "") -> None:  # noqa: A002
        self._note(comment={"kind": kind, "id": id, "sticky": sticky})

    def note_file(self, path: Path, content_without_secrets: str) -> None:
        """A git configuration file, as it is while its credentials are hidden."""
        self._note(files=self._notes.get("files", {}) | {str(path): content_without_secrets})

    def note_login(self, path: Path, placeholders: list[str], *, holds_only_job_token: bool) -> None:
        """Another file whose credentials are hidden, and the placeholders for which the job's token can stand in."""
        login = {"placeholders": placeholders, "holds_only_job_token": holds_only_job_token}
        self._note(logins=self._notes.get("logins", {}) | {str(path): login})

    def _note(self, **notes: object) -> None:
        self._notes |= notes
        self._path.parent.mkdir(mode=0o700, exist_ok=True)
        replace_file(self._path, json.dumps(self._notes, default=as_json).encode(), 0o600)


def as_json(value: Path | frozenset[object]) -> object:
    return str(value) if isinstance(value, Path) else list(value)
