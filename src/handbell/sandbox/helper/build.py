"""Builds the sandbox, as root or as the job's user. Standard input is a socket to handbell, which sends the plan.

Three processes take part. The keeper stays outside, and removes the layers in the end. The builder makes the
namespaces. Its child is their first process, which lives as long as the socket is open: however handbell ends, all
inside ends too. The user namespace belongs to the job's user, who can therefore enter it without sudo.
"""

import array  # noqa: F401  in Python 3.14 `send_fds` imports it, when the library may be out of sight
import fcntl
import marshal
import os
import signal
import socket
import struct
import sys

from . import NAMESPACES, READY, SIZE_BYTES, linux
from .disk import Disk, mount_own_processes

_SYS_ADMIN, _SET_FILE_CAPABILITIES = 21, 31
_SET_FLAGS, _SET_ADDRESS, _SET_NETMASK, _UP = 0x8914, 0x8916, 0x891C, 1
_BACKLOG = 1024


def main() -> None:
    if not (message := _receive()):
        return  # the run needs no sandbox after all
    plan = marshal.loads(message)
    if builder := os.fork():
        os.close(0)
        os.waitpid(builder, 0)
        # Overlays and some build tools leave folders that not even their owner may list.
        script = 'rm -rf -- "$1" || { chmod -R u+rwX -- "$1"; rm -rf -- "$1"; }'
        os.execve("/bin/sh", ["sh", "-c", script, "sh", plan["layers"]], {"PATH": os.defpath})
    channel = socket.socket(fileno=0)
    try:
        _make_namespaces(plan["layers"], plan["owner"], plan["view"])
        if first := os.fork():
            channel.close()
            os.waitpid(first, 0)
            os._exit(0)
        pid_outside = os.readlink(b"/proc/self")
        mount_own_processes()
        descriptors = [os.open(f"/proc/self/ns/{name}", os.O_RDONLY) for name in NAMESPACES]
        with socket.socket() as control:
            fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        socket.send_fds(channel, [READY + pid_outside], descriptors)
    except Exception as error:
        channel.sendall(os.fsencode(getattr(error, "strerror", None) or repr(error)))
        os._exit(1)
    os.closerange(1, max(descriptors) + 1)
    _serve_as_init(channel)


def _receive() -> bytes:
    size = int.from_bytes(sys.stdin.buffer.read(SIZE_BYTES), "big")
    return sys.stdin.buffer.read(size)


def _make_namespaces(layers: str, owner: tuple[int, int], view: list[tuple[str, ...]]) -> None:
    """Root's overlays behave more like a plain disk than a user's, so root mounts them before it becomes the user."""
    uid, gid = owner
    os.umask(0o022)
    if privileged := os.geteuid() == 0:
        linux.call("unshare", linux.NEW_MOUNTS)
    else:
        _unshare_as(uid, gid)
    disk = Disk(layers, owner, privileged=privileged)
    disk.add_devices()
    for kind, *arguments in view:
        getattr(disk, kind)(*arguments)
    disk.enter()
    if privileged:
        linux.prctl(linux.KEEP_CAPABILITIES, 1)
        os.setgroups([])
        os.setresgid(gid, gid, gid)
        os.setresuid(uid, uid, uid)
        # AppArmor restricts a user namespace only if its maker lacks the first. Mapping root takes the second.
        linux.set_capabilities(_SYS_ADMIN, _SET_FILE_CAPABILITIES)
        _unshare_as(uid, gid)


def _unshare_as(uid: int, gid: int) -> None:
    linux.call("unshare", linux.NEW_USER | linux.NEW_MOUNTS | linux.NEW_NETWORK | linux.NEW_IPC | linux.NEW_PIDS)
    linux.prctl(linux.SET_DUMPABLE, 1)  # or these files would be root's
    for name, text in (("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")):
        with open(f"/proc/self/{name}", "wb") as file:
            file.write(text.encode())


def _listen(address: str, port: int, kind: int) -> socket.socket:
    listener, packed = socket.socket(socket.AF_INET, kind), socket.inet_aton(address)
    if not address.startswith("127."):  # each other address is an alias of the loopback device
        for request, value in ((_SET_ADDRESS, packed), (_SET_NETMASK, b"\xff" * 4)):
            fcntl.ioctl(
                listener, request, struct.pack("16sH2x4s16x", b"lo:" + packed.hex().encode(), socket.AF_INET, value)
            )
    listener.bind((address.encode(), port))  # as text, it would make Python import a codec
    if kind == socket.SOCK_STREAM:
        listener.listen(_BACKLOG)
    return listener


def _serve_as_init(channel: socket.socket) -> None:
    """Nothing inside can signal or trace this process: it handles no signal, and has capabilities that they lack."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel then collects the orphans
    assert os.getpid() == 1  # anywhere else, the kill would reach all the user's processes
    try:
        while message := _receive():
            try:
                if address := marshal.loads(message):
                    with _listen(*address) as listener:
                        socket.send_fds(channel, [READY], [listener.fileno()])
                    continue
                os.kill(-1, signal.SIGKILL)
            except OSError:  # the port is taken, or no process is left
                pass
            channel.sendall(READY)
    finally:
        os._exit(0)
