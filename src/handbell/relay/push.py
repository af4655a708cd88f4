"""git's push protocol: the commands that open a push, and the report that answers it."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from handbell.domain.write import MoveKind
from handbell.policy.requests import kind_between
from handbell.policy.writes import Refusal

COMMANDS_LIMIT = 1 << 20
FLUSH = b"0000"

_SIDEBAND_BYTES = 995
_ID = "[0-9a-f]{40}(?:[0-9a-f]{24})?"
_COMMAND = re.compile(rf"({_ID}) ({_ID}) ([^\x00-\x20]+)(?:\x00([ -~]*))?\n?")
_SHALLOW = re.compile(rf"shallow {_ID}\n?")
_REF = re.compile(rf"{_ID} refs/(heads|tags)/[^^\0]+\n".encode())
_UNREADABLE = "handbell cannot read this push. Use a plain `git push`: unsigned, and of fewer refs if there are many."


@dataclass(frozen=True)
class RefUpdate:
    """The server applies it only if the ref is at `old`, so `old` can be trusted."""

    old: str
    new: str
    ref: str

    @property
    def kind(self) -> MoveKind:
        return kind_between(self.old, self.new, "force")


@dataclass(frozen=True)
class Push:
    commands: tuple[RefUpdate, ...]
    sideband: bool
    pack_offset: int


def packet(payload: bytes) -> bytes:
    return b"%04x%s" % (len(payload) + 4, payload)


def read_section(data: bytes, offset: int = 0) -> tuple[list[bytes], int]:
    """The packets up to the next flush, and the offset after it."""
    packets: list[bytes] = []
    while (prefix := data[offset : offset + 4]) != FLUSH:
        if not re.fullmatch(rb"[0-9a-f]{4}", prefix) or not 4 <= (size := int(prefix, 16)) <= len(data) - offset:
            raise ValueError("not a packet")
        packets.append(data[offset + 4 : offset + size])
        offset += size
    return packets, offset + 4


def read_push(head: bytes) -> Push:
    """Reads the start of a push. Whatever git itself would not send is refused: the server might read it otherwise."""
    try:
        packets, offset = read_section(head)
        lines = [line for line in map(bytes.decode, packets) if not _SHALLOW.fullmatch(line)]
        found = [match for match in map(_COMMAND.fullmatch, lines) if match]
        capabilities = {word for match in found for word in (match[4] or "").split()}
        if "push-options" in capabilities:
            offset = read_section(head, offset)[1]
    except ValueError as error:
        raise Refusal(_UNREADABLE, 400) from error
    commands = tuple(RefUpdate(match[1], match[2], match[3]) for match in found)
    # A report names only refs, so of two commands for one ref it would not tell which one succeeded.
    is_distinct = len({command.ref for command in commands}) == len(lines)
    if not is_distinct or (commands and not capabilities & {"report-status", "report-status-v2"}):
        raise Refusal(_UNREADABLE, 400)
    return Push(commands, "side-band-64k" in capabilities, offset)


def write_report(push: Push, reasons: Mapping[str, str]) -> bytes:
    """The server's answer: each ref is accepted unless `reasons` has one for it."""
    refs = [command.ref for command in push.commands]
    lines = ["unpack ok", *(f"ng {ref} {reasons[ref]}" if ref in reasons else f"ok {ref}" for ref in refs)]
    report = _section(f"{line}\n".encode() for line in lines)
    if not push.sideband:
        return report
    return _section(b"\1" + report[at : at + _SIDEBAND_BYTES] for at in range(0, len(report), _SIDEBAND_BYTES))


def read_report(push: Push, answer: bytes) -> Iterator[tuple[str, str]]:
    """Each ref that the server reported on, with the reason if it was turned down."""
    try:
        packets = read_section(answer)[0]
        if push.sideband:
            packets = read_section(b"".join(each[1:] for each in packets if each.startswith(b"\1")))[0]
    except ValueError:
        return
    for line in packets:
        match line.decode(errors="replace").removesuffix("\n").split(" ", 2):
            case ["ok", ref]:
                yield ref, ""
            case ["ng", ref, reason]:
                yield ref, reason


def advertise_for_push(for_fetch: bytes) -> bytes:
    """What a server would tell a push about its refs, made from what it tells a fetch."""
    lines = read_section(for_fetch, read_section(for_fetch)[1])[0]
    first, *others = [line for line in lines if _REF.fullmatch(line)] or [b"0" * 40 + b" capabilities^{}"]
    opening = first.rstrip() + b"\0report-status delete-refs side-band-64k ofs-delta no-thin atomic push-options\n"
    return _section([b"# service=git-receive-pack\n"]) + _section([opening, *others])


def asking_for_whole_packs(advertisement: bytes) -> bytes:
    """A server's refs, with the capability that makes git send each file whole and not as a change to the server's."""
    service, start = read_section(advertisement)
    lines = read_section(advertisement, start)[0]
    return _section(service) + _section(line.rstrip(b"\n") + b" no-thin\n" if b"\0" in line else line for line in lines)


def _section(payloads: Iterable[bytes]) -> bytes:
    return b"".join(map(packet, payloads)) + FLUSH
