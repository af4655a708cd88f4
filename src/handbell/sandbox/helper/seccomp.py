"""Closes what namespaces do not separate: other kinds of socket, such as a virtual machine's, io_uring and keyrings."""

import ctypes
import errno
import os
import struct

from .linux import SET_SECCOMP, prctl

# For each machine: its audit number, `socket`, and `add_key`, `request_key` and `keyctl`.
_MACHINES = {"x86_64": (0xC000003E, 41, (248, 249, 250)), "aarch64": (0xC00000B7, 198, (217, 218, 219))}
_IO_URING_SETUP, _X32_CALLS = 425, 0x40000000
_FAMILIES = (1, 2, 10, 16)  # Unix, IPv4, IPv6 and netlink
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _MACHINE, _FIRST_ARGUMENT = 0, 4, 16  # offsets in struct seccomp_data
_ALLOW, _FAIL, _FILTER_MODE = 0x7FFF0000, 0x50000, 2


def restrict_calls() -> None:
    machine, socket, keyrings = _MACHINES[os.uname().machine]
    absent = _FAIL | errno.ENOSYS
    program = [
        _step(_LOAD, _MACHINE),
        _return_unless(machine, absent),
        _step(_LOAD, _NUMBER),
        _return_if(_X32_CALLS, absent, _IF_AT_LEAST),
        *(_return_if(number, absent) for number in (_IO_URING_SETUP, *keyrings)),
        _return_unless(socket, _ALLOW),
        _step(_LOAD, _FIRST_ARGUMENT),
        *(_return_if(family, _ALLOW) for family in _FAMILIES),
        _step(_RETURN, _FAIL | errno.EAFNOSUPPORT),
    ]
    code = b"".join(program)
    buffer = ctypes.create_string_buffer(code)
    prctl(SET_SECCOMP, _FILTER_MODE, struct.pack("HP", len(code) // 8, ctypes.addressof(buffer)))


def _step(operation: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, value)


def _return_if(value: int, result: int, test: int = _IF_EQUAL) -> bytes:
    return _step(test, value, skip_if_false=1) + _step(_RETURN, result)


def _return_unless(value: int, result: int) -> bytes:
    return _step(_IF_EQUAL, value, skip_if_true=1) + _step(_RETURN, result)
