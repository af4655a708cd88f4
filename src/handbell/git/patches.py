"""Patches that survive a comment: all text is UTF-8, and no secret hides in an encoded part."""

import zlib
from base64 import b85encode
from collections.abc import Collection
from string import ascii_lowercase, ascii_uppercase

from handbell.domain.unpushed import FilePatch, Patch
from handbell.git.command import Git
from handbell.git.history import PLAIN_DIFF, diff_by_file
from handbell.git.outgoing import scan
from handbell.git.trees import changes, with_changes
from handbell.secrets.matcher import Matcher

FILE_LIMIT = 20 << 20
_BINARY = b"\nGIT binary patch\n"
_LENGTHS = (ascii_uppercase + ascii_lowercase).encode()  # the first letter of a line says how many bytes it holds


async def make_patch(
    git: Git, old: str, new: str, matcher: Matcher, *, first: Collection[str] = (), prefix: str = ""
) -> Patch:
    """The files in `first` lead, and the others follow by size. `prefix` is the repository's path in the checkout."""
    made = await changes(git, old, new)
    sizes = await git.sizes(change.sha for change in made if change.sha and change.is_file)
    unfit = {change.path for change in made if sizes.get(change.sha or "", 0) > FILE_LIMIT}
    # The patch of a file in Git LFS would be a pointer to an object that nobody has.
    unfit.update(await git.in_lfs([change.path for change in made if change.sha]))
    new = await with_changes(git, new, [change.undone() for change in made if change.path in unfit])
    sections = await _sections(git, old, new, prefix)
    for change in made:
        if not _is_utf8(sections.get(change.path, b"")):
            content = await git.raw("cat-file", "blob", change.sha) if change.sha else b""
            sections[change.path] = _as_binary(sections[change.path], content)
    binary = [change for change in made if _BINARY in sections.get(change.path, b"")]
    found = await scan(git, matcher, {change.sha for change in binary if change.sha})
    unfit |= {change.path for change in binary if change.sha in found.secrets}

    files = []
    for path in {*sections, *unfit}:
        text = sections[path].decode() if path not in unfit else ""
        files.append(FilePatch(prefix + path, shown := matcher.redact(text), is_redacted=shown != text))
    files.sort(key=lambda file: (file.path not in first, len(file.text), file.path))
    return Patch(tuple(files), "" if prefix else old)


async def _sections(git: Git, old: str, new: str, prefix: str) -> dict[str, bytes]:
    options = (f"--src-prefix=a/{prefix}", f"--dst-prefix=b/{prefix}", "--no-renames" if prefix else "--find-renames")
    names = await git.paths(*PLAIN_DIFF, *options, "--ignore-submodules=none", "--name-only", old, new, "--")
    quoting = git.configured("core.quotepath=on")
    files = await diff_by_file(quoting, *options, "--binary", "--full-index", old, new, "--")
    return dict(zip(names, map(b"".join, files), strict=True))


def _as_binary(section: bytes, content: bytes) -> bytes:
    """git's own form for a binary file. git cannot be told to use it for a file that attributes call text."""
    packed = zlib.compress(content)
    pieces = (packed[start : start + len(_LENGTHS)] for start in range(0, len(packed), len(_LENGTHS)))
    lines = b"".join(_LENGTHS[len(piece) - 1 : len(piece)] + b85encode(piece, pad=True) + b"\n" for piece in pieces)
    return section.partition(b"\n--- ")[0] + _BINARY + b"literal %d\n%s\n" % (len(content), lines)


def _is_utf8(section: bytes) -> bool:
    return b"\0" not in section and section.decode(errors="ignore").encode() == section
