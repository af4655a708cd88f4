"""Puts together the disk that the sandbox sees, in a mount namespace of its own."""

import os
import stat

from . import linux
from .linux import BIND, NO_DEVICES, NO_SUID, RECURSIVE, mount

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
_DEVICE_LINKS = {"fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2", "ptmx": "pts/ptmx"}
_KERNEL_CONTROLS = ("sys", "sysrq-trigger", "irq", "bus", "fs", "acpi", "scsi")


class Disk:
    """There is a method for each kind of entry in a view. Parents come before what is in them."""

    def __init__(self, layers: str, owner: tuple[int, int], *, privileged: bool) -> None:
        self._layers, self._owner, self._privileged = layers, owner, privileged
        self._count = 0
        mount("", "/", flags=RECURSIVE | linux.PRIVATE)
        self._mounts = _mount_points()
        self._root = self._new_folder()
        mount(self._root, self._root, flags=BIND)

    def overlay(self, path: str) -> None:
        """Shows a file or folder, and throws away what is written there. No socket answers through an overlay."""
        mode = os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            self.link(path, os.readlink(path))
        elif stat.S_ISREG(mode):
            self.read_only(path)
        elif stat.S_ISDIR(mode):
            below = [point for point in self._mounts if point.startswith(f"{path}/")]
            self._make_folder(self._root + path)
            if self._privileged or not below:
                self._mount_overlay(path)
                below = [point for point in below if not any(point.startswith(f"{other}/") for other in below)]
            else:  # a user may not overlay a folder that has mounts in it
                below = [f"{path}/{name}" for name in os.listdir(path)]
            for inner in below:
                try:
                    self.overlay(inner)
                except OSError:  # it stays empty: bound instead, its sockets would answer
                    continue

    def shared(self, path: str) -> None:
        self._bind(path, path)

    def read_only(self, path: str) -> None:
        self._bind(path, path, recursive=False)
        linux.make_read_only(self._root + path)

    def empty(self, path: str) -> None:
        if os.path.lexists(self._root + path):
            self._bind(self._new_folder(), path)
        else:
            self._make_folder(self._root + path)

    def file(self, path: str, content: bytes) -> None:
        covers = os.path.lexists(self._root + path)
        written = f"{self._new_folder()}/file" if covers else self._root + path
        self._make_file(written, content)
        if covers:
            self._bind(written, path)

    def link(self, path: str, target: str) -> None:
        if not os.path.lexists(self._root + path):
            self._make_folder(os.path.dirname(self._root + path))
            os.symlink(target, self._root + path)

    def add_devices(self) -> None:
        """Those that programs need, with /proc and /sys. The kernel mounts a new /proc only where it sees one."""
        self._bind("/proc", "/proc")
        self._bind("/sys", "/sys")
        linux.make_read_only(f"{self._root}/sys")
        for name in _DEVICES:
            self._bind(f"/dev/{name}", f"/dev/{name}")
        for name, target in _DEVICE_LINKS.items():
            self.link(f"/dev/{name}", target)
        for name, kind, options in (("pts", "devpts", "newinstance,ptmxmode=666"), ("shm", "tmpfs", "mode=1777")):
            self._make_folder(f"{self._root}/dev/{name}")
            mount(kind, f"{self._root}/dev/{name}", kind, NO_SUID, options)

    def enter(self) -> None:
        linux.change_root(self._root)

    def _mount_overlay(self, path: str) -> None:
        layer, like = self._new_folder(), os.stat(path)
        os.mkdir(f"{layer}/upper")
        os.mkdir(f"{layer}/work")
        os.chmod(f"{layer}/upper", stat.S_IMODE(like.st_mode))
        if self._privileged:
            os.chown(f"{layer}/upper", like.st_uid, like.st_gid)
        lower = os.open(path, os.O_PATH)
        os.chdir(layer)  # by descriptor and relative name, since a path may hold a comma or a colon
        options = f"lowerdir=/proc/self/fd/{lower},upperdir=upper,workdir=work,index=off,volatile,"
        options += "redirect_dir=on" if self._privileged else "userxattr"
        try:
            mount("overlay", self._root + path, "overlay", NO_SUID | NO_DEVICES, options)
        finally:
            os.close(lower)

    def _bind(self, source: str, path: str, *, recursive: bool = True) -> None:
        target = self._root + path
        if os.path.isdir(source):
            self._make_folder(target)
        elif not os.path.lexists(target):
            self._make_file(target, b"")
        mount(source, target, flags=BIND | (RECURSIVE if recursive else 0))

    def _new_folder(self) -> str:
        self._count += 1
        self._make_folder(folder := f"{self._layers}/{self._count}")
        return folder

    def _make_folder(self, folder: str) -> None:
        if not os.path.isdir(folder):
            self._make_folder(os.path.dirname(folder))
            os.mkdir(folder)
            os.chown(folder, *self._owner)

    def _make_file(self, path: str, content: bytes) -> None:
        self._make_folder(os.path.dirname(path))
        with open(path, "xb") as file:
            file.write(content)
        os.chown(path, *self._owner)


def mount_own_processes() -> None:
    """Call it in the new PID namespace."""
    mount("proc", "/proc", "proc", NO_SUID | NO_DEVICES)
    if os.getuid() == 0:  # root needs no capability to write to these
        for path in filter(os.path.exists, (f"/proc/{name}" for name in _KERNEL_CONTROLS)):
            mount(path, path, flags=BIND)
            linux.make_read_only(path)


def _mount_points() -> list[str]:
    with open("/proc/self/mountinfo", "rb") as table:
        escaped = {line.split()[4] for line in table}
    return sorted(os.fsdecode(name.decode("unicode_escape").encode("latin-1")) for name in escaped)
