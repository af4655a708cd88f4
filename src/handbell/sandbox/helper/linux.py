"""The system calls that Python lacks."""

import ctypes
import os
import struct

NEW_MOUNTS, NEW_IPC, NEW_USER, NEW_PIDS, NEW_NETWORK = 0x20000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
NO_SUID, NO_DEVICES, BIND, RECURSIVE, PRIVATE = 0x2, 0x4, 0x1000, 0x4000, 0x40000
SET_PARENT_DEATH_SIGNAL, GET_DUMPABLE, SET_DUMPABLE, KEEP_CAPABILITIES, SET_SECCOMP = 1, 3, 4, 8, 22
DROP_FROM_BOUNDING_SET, SET_CHILD_SUBREAPER, SET_NO_NEW_PRIVS = 24, 36, 38

_MOUNT_SETATTR, _AT_CWD, _AT_RECURSIVE, _READ_ONLY, _DETACH = 442, -100, 0x8000, 1, 2
_PIVOT_ROOT = {"x86_64": 155, "aarch64": 41}
_CAPABILITY_VERSION = 0x20080522
_libc = ctypes.CDLL(None, use_errno=True) if os.name == "posix" else None


def call(function: str, *arguments: int | bytes, about: str = "") -> int:
    """Calls the C library, and raises an OSError that says what failed."""
    values = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result = int(getattr(_libc, function)(*values))
    if result < 0:
        code = ctypes.get_errno()
        raise OSError(code, f"{about or function}: {os.strerror(code)}")
    return result


def prctl(option: int, first: int = 0, second: int | bytes = 0) -> int:
    return call("prctl", option, first, second, 0, 0)


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    names = map(os.fsencode, (source, target, kind))
    call("mount", *names, flags, os.fsencode(options), about=f"mounting {kind or source or target}")


def make_read_only(target: str) -> None:
    attributes = struct.pack("4Q", _READ_ONLY, 0, 0, 0)
    path = os.fsencode(target)
    call("syscall", _MOUNT_SETATTR, _AT_CWD, path, _AT_RECURSIVE, attributes, len(attributes), about="mount_setattr")


def change_root(folder: str) -> None:
    """Unlike chroot, this leaves no way back: the old root is detached."""
    os.chdir(folder)
    call("syscall", _PIVOT_ROOT[os.uname().machine], b".", b".", about="pivot_root")
    call("umount2", b".", _DETACH)
    os.chdir("/")


def set_capabilities(*numbers: int) -> None:
    """Keeps only these, each of which is below 32."""
    bits = sum(1 << number for number in numbers)
    call("capset", struct.pack("Ii", _CAPABILITY_VERSION, 0), struct.pack("6I", bits, bits, 0, 0, 0, 0))
