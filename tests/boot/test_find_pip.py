"""A Python with neither pip nor ensurepip. The real apt reads a repository in a folder."""

import hashlib
import os
import shutil
import subprocess
import zipfile

import pytest

from handbell.boot import bootstrap as module
from handbell.boot.bootstrap import Commands
from handbell.domain.errors import Problem

CONTROL = "Package: python3-pip-whl\nVersion: 1\nArchitecture: all\nMaintainer: none\nDescription: pip\n"


@pytest.fixture(autouse=True)
def without_pip(monkeypatch):
    monkeypatch.setattr(module, "find_spec", lambda name: None)


def apt_configuration(root):
    package, repository = root / "package", root / "repository"
    for folder in (package / "DEBIAN", package / "usr/share/python-wheels", repository, root / "etc"):
        folder.mkdir(0o755, parents=True)
    (package / "DEBIAN/control").write_text(CONTROL)
    with zipfile.ZipFile(package / "usr/share/python-wheels/pip-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("pip/__main__.py", "print('pip from apt')")
    subprocess.run(["dpkg-deb", "--build", package, repository / "pip.deb"], check=True)
    deb = (repository / "pip.deb").read_bytes()
    listing = f"{CONTROL}Filename: ./pip.deb\nSize: {len(deb)}\nSHA256: {hashlib.sha256(deb).hexdigest()}\n"
    (repository / "Packages").write_text(listing)
    (root / "etc/sources.list").write_text(f"deb file:{root}/gone ./\ndeb [trusted=yes] file:{repository} ./\n")
    (root / "apt.conf").write_text(f'Dir::Etc "{root}/etc";\nDir::State::status "{os.devnull}";\n')
    return str(root / "apt.conf")


@pytest.mark.skipif(not shutil.which("apt-get"), reason="apt is not installed")
def test_pip_comes_from_the_systems_packages_though_one_repository_is_broken(tmp_path):
    commands = Commands(tmp_path, {"PATH": os.environ["PATH"], "APT_CONFIG": apt_configuration(tmp_path)})
    assert commands.run(*module.find_pip(commands)) == "pip from apt\n"


def test_without_apt_the_remedy_is_named(tmp_path):
    with pytest.raises(Problem, match=r"neither pip nor ensurepip.*`python3-pip`"):
        module.find_pip(Commands(tmp_path, {"PATH": str(tmp_path)}))
