"""The Linux calls behind confinement without the sandbox: prctl(2) and landlock(7)."""

import os
import struct
from collections.abc import Callable, Iterable
from pathlib import Path

from handbell.sandbox.helper import linux

SIGNAL_SCOPE_ABI = 6

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446  # the same on x86-64 and arm64
_ASK_VERSION = _PATH_BENEATH = 1
_WRITE, _REFER, _TRUNCATE = 1 << 1, 1 << 13, 1 << 14
_MAKE_AND_REMOVE = sum(1 << bit for bit in range(4, 13))
_SCOPE_SIGNAL = 1 << 1


def prctl(option: int, value: int = 0) -> int:
    """The call's result, which is negative if the kernel refuses."""
    try:
        return linux.prctl(option, value)
    except OSError:
        return -1


def landlock_abi() -> int:
    """The version of Landlock, or 0 where the kernel lacks it or a container's filter refuses it."""
    try:
        return _syscall(_CREATE_RULESET, 0, 0, _ASK_VERSION)
    except OSError:
        return 0


def landlock(abi: int, writable: Iterable[Path]) -> Callable[[], None]:
    """Returns a function after which its caller can write only to these paths and signal only its own children."""
    rights = _WRITE | _MAKE_AND_REMOVE | (_REFER if abi >= 2 else 0) | (_TRUNCATE if abi >= 3 else 0)
    attributes = struct.pack("=QQQ", rights, 0, _SCOPE_SIGNAL if abi >= SIGNAL_SCOPE_ABI else 0)
    ruleset = _syscall(_CREATE_RULESET, attributes, len(attributes), 0)
    for path in filter(Path.exists, writable):
        descriptor = os.open(path, os.O_PATH)
        try:
            allowed = rights if path.is_dir() else rights & (_WRITE | _TRUNCATE)
            _syscall(_ADD_RULE, ruleset, _PATH_BENEATH, struct.pack("=Qi", allowed, descriptor), 0)
        finally:
            os.close(descriptor)

    def restrict() -> None:
        _syscall(_RESTRICT_SELF, ruleset, 0)

    return restrict


def _syscall(*arguments: int | bytes) -> int:
    return linux.call("syscall", *arguments, about="Landlock")
