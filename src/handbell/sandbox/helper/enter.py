"""Runs a program in the sandbox, and ends as it does. Arguments: the namespaces' descriptors, a folder, the command."""

import _signal as signal  # type: ignore[import-not-found]  # `signal` adds a third to the time of each start
import ctypes
import errno
import os
import struct
import sys
import warnings  # noqa: F401  execvpe imports it, and nothing may be imported from the disk that the agent sees

from . import PREFIX, linux

NOT_FOUND, NOT_STARTED = 127, 126  # as in a shell
_FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# For each machine: its audit number, `socket`, and `add_key`, `request_key` and `keyctl`.
_MACHINES = {"x86_64": (0xC000003E, 41, (248, 249, 250)), "aarch64": (0xC00000B7, 198, (217, 218, 219))}
_IO_URING_SETUP, _X32_CALLS = 425, 0x40000000
_FAMILIES = (1, 2, 10, 16)  # Unix, IPv4, IPv6 and netlink
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _MACHINE, _FIRST_ARGUMENT = 0, 4, 16  # offsets in struct seccomp_data
_ALLOW, _FAIL, _FILTER_MODE = 0x7FFF0000, 0x50000, 2


def main() -> None:
    _, namespaces, folder, *command = sys.argv
    variables = {name.removeprefix(PREFIX): value for name, value in os.environ.items() if name.startswith(PREFIX)}
    try:
        for descriptor in map(int, namespaces.split(",")):
            linux.call("setns", descriptor, 0)
            os.close(descriptor)
        signal.pthread_sigmask(signal.SIG_BLOCK, _FORWARDED)
        if child := os.fork():  # only children enter a PID namespace
            _exit_like(child)
        os.chdir(folder)
        _give_up_privileges()
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, which its children would inherit
            signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _FORWARDED)
        os.execvpe(command[0], command, variables)
    except OSError as error:
        os.write(2, os.fsencode(f"{command[0]} could not be started in the sandbox: {error.strerror}\n"))
        os._exit(NOT_FOUND if isinstance(error, FileNotFoundError) else NOT_STARTED)


def _give_up_privileges() -> None:
    with open("/proc/sys/kernel/cap_last_cap", "rb") as last:
        for capability in range(int(last.read()) + 1):
            linux.prctl(linux.DROP_FROM_BOUNDING_SET, capability)
    linux.set_capabilities()
    linux.prctl(linux.SET_NO_NEW_PRIVS, 1)
    linux.prctl(linux.SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    _restrict_calls()


def _restrict_calls() -> None:
    """Closes what namespaces do not separate: other kinds of socket (a virtual machine's), io_uring and keyrings."""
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
    linux.prctl(linux.SET_SECCOMP, _FILTER_MODE, struct.pack("HP", len(code) // 8, ctypes.addressof(buffer)))


def _step(operation: int, value: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, value)


def _return_if(value: int, result: int, test: int = _IF_EQUAL) -> bytes:
    return _step(test, value, skip_if_false=1) + _step(_RETURN, result)


def _return_unless(value: int, result: int) -> bytes:
    return _step(_IF_EQUAL, value, skip_if_true=1) + _step(_RETURN, result)


def _exit_like(child: int) -> None:
    os.closerange(0, os.sysconf("SC_OPEN_MAX"))  # or a pipe that the child closes would stay open
    for number in _FORWARDED:
        signal.signal(number, lambda received, _: os.kill(child, received))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _FORWARDED)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if code < 0:
        linux.prctl(linux.SET_DUMPABLE, 0)
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)
