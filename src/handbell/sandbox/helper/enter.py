"""Runs a program in the sandbox, and ends as it does. Arguments: the namespaces' descriptors, a folder, the command."""

import _signal as signal  # type: ignore[import-not-found]  # `signal` adds a third to the time of each start
import os
import sys
import warnings  # noqa: F401  execvpe imports it, and nothing may be imported from the disk that the agent sees

from . import PREFIX, linux
from .seccomp import restrict_calls

NOT_FOUND, NOT_STARTED = 127, 126  # as in a shell
_FORWARDED = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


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
    restrict_calls()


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
