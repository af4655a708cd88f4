"""A bare repository that a test can fill without a working tree."""

import shlex
from collections.abc import Mapping

from handbell.rehearsal.bare import BareRepository

Files = Mapping[str, str | bytes | tuple[str, str | bytes] | None]
"""Content by path. A pair is a git mode and content; None deletes the file."""


class FakeGit(BareRepository):
    def commit(self, ref: str, parent: str | None, files: Files, message: str, author: str) -> str:
        def data(content: str | bytes) -> bytes:
            encoded = content.encode() if isinstance(content, str) else content
            return b"data %d\n%b\n" % (len(encoded), encoded)

        stream = [f"commit {ref}\nmark :1\ncommitter {author} <{author}@example.com> now\n".encode(), data(message)]
        if parent:
            stream.append(f"from {parent}\n".encode())
        for path, entry in files.items():
            quoted = '"' + "".join(f"\\{byte:03o}" for byte in path.encode()) + '"'
            if entry is None:
                stream.append(f"D {quoted}\n".encode())
            else:
                mode, content = entry if isinstance(entry, tuple) else ("100644", entry)
                stream += [f"M {mode} inline {quoted}\n".encode(), data(content)]
        return self(
            "fast-import", "--quiet", "--force", "--date-format=now", stdin=b"".join(stream) + b"\nget-mark :1\n"
        )

    def refuse_pushes(self, message: str, branches: str = "*") -> None:
        """Declines pushes to the branches that match a glob, as branch protection does."""
        hook = self.path / "hooks" / "update"
        hook.parent.mkdir(exist_ok=True)
        hook.write_text(f'#!/bin/sh\ncase "$1" in refs/heads/{branches}) echo {shlex.quote(message)}; exit 1;; esac\n')
        hook.chmod(0o755)
