"""Reads the commits of a pushed pack, to prove that a push only adds to a branch.

No clone is consulted, because the agent can forge all that is in one. Each commit's id is computed from its content, so
the ancestry found here is true whatever else the pack holds. What cannot be read is missing, and proves nothing.
"""

import hashlib
import io
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import IO

COMMIT_COUNT_LIMIT = 50_000
COMMIT_BYTES_LIMIT = 64 << 20  # of all commits together

_COMMIT, _TAG, _OFFSET_DELTA, _REF_DELTA = 1, 4, 6, 7
_PARENTS = re.compile(rb"tree [0-9a-f]{40}\n((?:parent [0-9a-f]{40}\n)*)")
_CHUNK_BYTES = 4096


def read_parents(pack: IO[bytes]) -> dict[str, list[str]]:
    """The parents of each commit in a pack, which starts at the file's position."""
    parents = {}
    with suppress(ValueError, IndexError, zlib.error):
        for commit_id, commit in _commits(pack):
            if header := _PARENTS.match(commit):
                parents[commit_id] = header[1].decode().split()[1::2]
    return parents


def ancestry(tip: str, parents: Mapping[str, Sequence[str]]) -> list[str]:
    """`tip` and its ancestors, nearest first, as far as the first ones that are outside the pack."""
    reached, seen = [tip], {tip}
    for commit in reached:
        new = [parent for parent in parents.get(commit, ()) if parent not in seen]
        seen.update(new)
        reached += new
    return reached


def _commits(pack: IO[bytes]) -> Iterator[tuple[str, bytes]]:
    """git writes commits and tags first, so reading stops at the first tree or file."""
    header = pack.read(12)
    if not header.startswith(b"PACK"):
        return
    bases: dict[int | str, bytes] = {}  # by offset and by id
    room = COMMIT_BYTES_LIMIT
    for _ in range(min(int.from_bytes(header[8:]), COMMIT_COUNT_LIMIT)):
        offset = pack.tell()
        first = pack.read(1)[0]
        kind = first >> 4 & 7
        if first & 0x80:
            _skip_size(pack)
        if kind not in (_COMMIT, _TAG, _OFFSET_DELTA, _REF_DELTA):
            return
        base = offset - _distance(pack) if kind == _OFFSET_DELTA else pack.read(20).hex() if kind == _REF_DELTA else ""
        content = _inflate(pack, room)
        room -= len(content)
        if base in bases:
            content = _apply_delta(bases[base], content, room)
            room -= len(content)
        elif kind != _COMMIT:
            continue
        commit_id = hashlib.sha1(b"commit %d\0%s" % (len(content), content)).hexdigest()
        bases[offset] = bases[commit_id] = content
        yield commit_id, content


def _skip_size(stream: IO[bytes]) -> None:
    while stream.read(1)[0] & 0x80:
        pass


def _distance(pack: IO[bytes]) -> int:
    distance = -1
    for _ in range(10):
        byte = pack.read(1)[0]
        distance = (distance + 1) << 7 | byte & 0x7F
        if not byte & 0x80:
            break
    return distance


def _inflate(pack: IO[bytes], room: int) -> bytes:
    inflater, content = zlib.decompressobj(), bytearray()
    while not inflater.eof:
        chunk = pack.read(_CHUNK_BYTES)
        content += inflater.decompress(chunk)
        if not chunk or len(content) > room:
            raise ValueError("cut short, or too large")
    pack.seek(-len(inflater.unused_data), io.SEEK_CUR)
    return bytes(content)


def _apply_delta(base: bytes, instructions: bytes, room: int) -> bytes:
    delta, result = io.BytesIO(instructions), bytearray()
    _skip_size(delta)
    _skip_size(delta)
    while operation := delta.read(1):
        if operation[0] & 0x80:  # copy from the base; each bit says whether a byte of start or length follows
            fields = bytes(delta.read(1)[0] if operation[0] >> bit & 1 else 0 for bit in range(7))
            start, length = int.from_bytes(fields[:4], "little"), int.from_bytes(fields[4:], "little") or 0x10000
            result += base[start : start + length]
        else:
            result += delta.read(operation[0])
        if len(result) > room:
            raise ValueError("too large")
    return bytes(result)
