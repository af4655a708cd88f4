"""The files that earlier steps left in the checkout, untracked or ignored. They may hold secrets, and are no work."""

from collections.abc import Mapping
from dataclasses import dataclass, field

_EMPTY_BLOBS = ("e69de29bb2d1d6434b8b", "473a0f4c3be8a93681a2")  # how the ids start, with SHA-1 and with SHA-256


@dataclass(frozen=True)
class EarlierFiles:
    paths: frozenset[str] = frozenset()  # an ignored folder stands for all that is in it, and ends with a slash
    blobs: Mapping[str, str] = field(default_factory=dict)  # git's id for each file that was read
    unique: frozenset[str] = frozenset()  # the ids of content that only these files have

    def covers(self, path: str) -> bool:
        """Whether the path is one of them, or lies in one of their folders."""
        folders = (path[:index] for index, char in enumerate(f"{path}/") if char == "/")
        return path in self.paths or any(f"{folder}/" in self.paths for folder in folders)

    def would_publish(self, path: str, blob: str) -> bool:
        """Whether this is one of them as the run found it, under any name. One that was not read goes by its path."""
        if blob in self.unique:
            return True
        if path in self.blobs:  # in the sandbox, a private file looks empty
            return blob == self.blobs[path] or blob.startswith(_EMPTY_BLOBS)
        return self.covers(path)
