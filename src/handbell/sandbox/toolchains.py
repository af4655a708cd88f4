"""What builds need from outside the system's folders: the programs on PATH, their caches and their settings."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from handbell.boot.paths import read_plain
from handbell.sandbox.view import SYSTEM
from handbell.secrets.credential_files import list_folder

# Below the home folder. None of these holds a login: those lie beside them.
_CACHES = """
    .cache .npm .yarn .pnpm-store .bun/install .nvm .pyenv .rbenv .gem/ruby .bundle/cache .rustup .cargo/registry
    .cargo/git go .m2/repository .m2/wrapper .gradle/caches .gradle/wrapper .gradle/jdks .ivy2/cache .sdkman/candidates
    .nuget/packages .hex/packages .mix .pub-cache .stack .cabal/packages .cabal/store .local/lib .local/pipx
    .local/share/uv/python .local/share/uv/tools .local/share/pipx .local/share/pnpm .local/share/virtualenvs
    .local/share/mise .local/share/gem/ruby .local/share/hatch .local/share/pdm .conda/envs
    miniconda3/envs anaconda3/envs miniforge3/envs micromamba/envs
""".split()  # noqa: SIM905
LOGINS_IN_CACHES = (".cache/huggingface/token", ".cache/huggingface/stored_tokens")
# The package managers' settings: the variable that moves a folder, the folder's usual place, and the files in it.
_SETTINGS = (
    ("HOME", "", ".npmrc .yarnrc .yarnrc.yml .bunfig.toml .pip/pip.conf .bundle/config .gemrc .tool-versions"),
    ("HOME", "", ".m2/settings.xml .m2/toolchains.xml"),
    ("XDG_CONFIG_HOME", ".config", "pip/pip.conf uv/uv.toml go/env pnpm/rc pnpm/config.yaml"),
    ("XDG_CONFIG_HOME", ".config", "hatch/config.toml pdm/config.toml pypoetry/config.toml"),
    ("CARGO_HOME", ".cargo", "config config.toml"),
    ("GRADLE_USER_HOME", ".gradle", "gradle.properties init.gradle* init.d/*"),
)
_SETTINGS_VARIABLES = ("NPM_CONFIG_USERCONFIG", "PIP_CONFIG_FILE", "UV_CONFIG_FILE")
_PNPM_STORE = re.compile(r"""^ *"?storeDir"?: *["']?(/[^"'\n]*)/v\d+["',]*$""", re.MULTILINE)  # in YAML or in JSON
_MAX_PNPM_BYTES = 1 << 24
_FOLDER_VARIABLE = re.compile(
    r"\w*CACHE(_DIR|_FOLDER|_HOME)?|(JAVA|ANDROID|RUSTUP|GEM|PNPM|PIPX)_HOME\w*|(DOTNET|PYENV|RBENV|SDK|ANDROID_SDK)_ROOT"
    r"|GOROOT|GOPATH|VIRTUAL_ENV|CONDA_PREFIX|UV_(PYTHON_INSTALL|TOOL)_DIR|UV_PROJECT_ENVIRONMENT|BUNDLE_PATH"
    r"|WORKON_HOME|HATCH_DATA_DIR|PDM_VENV_LOCATION|POETRY_VIRTUALENVS_PATH"
    r"|(PYTHON|NODE_|GEM_|CLASS|LD_LIBRARY_|LIBRARY_|C|PKG_CONFIG_|CMAKE_PREFIX_|PLAYWRIGHT_BROWSERS_)PATH"
    r"|SSL_CERT_(FILE|DIR)|\w+_CA_(BUNDLE|CERTS)|PIP_CERT",
    re.IGNORECASE,
)


def folders(variables: Mapping[str, str], home: Path, private: Collection[Path]) -> list[Path]:
    """None of them is, or holds, one of the `private` folders."""
    on_path = _paths(variables.get("PATH", ""))
    found = [home / name for name in _CACHES]
    found += (path for name, value in variables.items() if _FOLDER_VARIABLE.fullmatch(name) for path in _paths(value))
    for folder in on_path:
        found += _installation(folder, private)
        is_system = any(map(folder.is_relative_to, SYSTEM)) and not any(map(folder.is_relative_to, private))
        found += () if is_system else (path for link in links_in(folder) for path in of_program(link, private))
    return [path for path in dict.fromkeys(found) if not holds(path, private)]


def virtual_environments(beside: Iterable[Path], private: Collection[Path], workspace: Path) -> Iterator[Path]:
    """Those in the given folders, such as ~/venv or ~/.virtualenvs/app, each with the Python that it was made from."""
    for folder in beside:
        for marker in (*folder.glob("*/pyvenv.cfg"), *folder.glob("*[Ee]nvs/*/pyvenv.cfg")):
            if not (holds(marker.parent, private) or marker.is_relative_to(workspace)):  # a fork's could link anywhere
                yield from (marker.parent, *of_program(marker.parent / "bin/python", private))


def of_program(program: Path, private: Collection[Path]) -> list[Path]:
    """The program, and the installation that it belongs to."""
    return [program, *_installation(Path(os.path.realpath(program)).parent, private)]


def manager_settings(variables: Mapping[str, str]) -> list[Path]:
    found = [path for name in _SETTINGS_VARIABLES for path in _paths(variables.get(name, ""))]
    for variable, usual, names in _SETTINGS:
        found += (path for name in names.split() for path in _folder(variables, variable, usual).glob(name))
    return [path for path in found if os.access(path, os.R_OK)]


def git_settings(variables: Mapping[str, str]) -> list[Path]:
    folder = _folder(variables, "XDG_CONFIG_HOME", ".config") / "git"
    named = _paths(variables.get("GIT_CONFIG_GLOBAL", ""))
    return [*named, _folder(variables) / ".gitconfig", *(folder / name for name in ("config", "ignore", "attributes"))]


def with_pnpm_store(settings: Mapping[Path, str], workspace: Path, variables: Mapping[str, str]) -> dict[Path, str]:
    """In the sandbox pnpm cannot link from its store into the workspace. Left to choose, it would start a new store
    there, and delete the `node_modules` that came from the old one. A variable would make npm warn."""
    records = [*workspace.glob("node_modules/.modules.yaml"), *workspace.glob("*/node_modules/.modules.yaml")]
    used = _PNPM_STORE.search("\n".join(os.fsdecode(read_plain(file, _MAX_PNPM_BYTES)) for file in records))
    usual = variables.get("PNPM_HOME") or _folder(variables, "XDG_DATA_HOME", ".local/share") / "pnpm"
    store, folder = used[1] if used else Path(usual, "store"), _folder(variables, "XDG_CONFIG_HOME", ".config") / "pnpm"
    lines = {folder / "rc": f"store-dir={store}", folder / "config.yaml": f"storeDir: '{store}'"}  # 10, and later ones
    unset = (file for file in lines if not re.search("store-?[dD]ir", settings.get(file, "")))
    return {**settings, **{file: f"{settings.get(file, '')}\n{lines[file]}\n" for file in unset}}


def _folder(variables: Mapping[str, str], variable: str = "HOME", usual: str = "") -> Path:
    return Path(variables.get(variable) or Path(variables.get("HOME") or "/home", usual))


def _installation(programs: Path, private: Collection[Path]) -> list[Path]:
    """A folder of programs, and what lies beside it."""
    prefix = programs.parent
    if holds(programs, private):
        return []
    if programs.name not in ("bin", "sbin", "shims", ".bin") or prefix.name == ".local" or holds(prefix, private):
        return [programs]
    if prefix.name.startswith(".") and prefix.parent in private and not os.access(prefix / "pyvenv.cfg", os.R_OK):
        # A tool's own folder in the home, such as ~/.cargo, where loose files are its logins.
        return [Path(entry) for entry in list_folder(prefix) if entry.is_dir()]
    return [prefix]


def links_in(folder: Path) -> list[Path]:
    return [Path(entry) for entry in list_folder(folder) if entry.is_symlink()]


def _paths(value: str) -> list[Path]:
    return [Path(os.path.normpath(part)) for part in value.split(os.pathsep) if part.startswith("/")]


def holds(path: Path, folders: Iterable[Path]) -> bool:
    real = os.path.realpath(path)
    return any(folder.is_relative_to(real) for folder in folders)
