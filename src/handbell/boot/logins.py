"""The files in which programs keep their logins, and how a token is spelled in them."""

import base64
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote

_BASE64 = re.compile(r"[A-Za-z0-9+/]{12,}={0,2}")
_CARGO = ("credentials.toml", "credentials", "config.toml", "config")
# The logins of package managers, git and gh: in the home folder and in any folder of the workspace,
IN_A_PROJECT = (
    *(".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml", ".pypirc", "pip.conf", "uv.toml", "auth.json", ".env"),
    *("settings.xml", "gradle.properties", "nuget.config", "NuGet.config", "NuGet.Config", ".netrc", "_netrc"),
    *(".git-credentials", ".bundle/config", ".docker/config.json", ".m2/settings.xml", ".mvn/settings.xml"),
    *(f".cargo/{file}" for file in _CARGO),
)
# in the home folder alone,
IN_HOME = (
    *(".bunfig.toml", ".gemrc", ".gem/credentials", ".local/share/gem/credentials", ".gradle/gradle.properties"),
    *(".nuget/NuGet/NuGet.Config", ".composer/auth.json", ".pip/pip.conf"),
)
# in the user's configuration folder,
IN_CONFIG_HOME = (
    *("git/credentials", "gh/hosts.yml", "pip/pip.conf", "uv/uv.toml", "pypoetry/auth.toml", "composer/auth.json"),
    *("containers/auth.json", "helm/registry/config.json", "pnpm/rc", "NuGet/NuGet.Config"),
)
# and where a variable leads.
BY_VARIABLE = (
    *((name, "") for name in ("NPM_CONFIG_USERCONFIG", "PIP_CONFIG_FILE", "REGISTRY_AUTH_FILE", "NETRC")),
    *(("CARGO_HOME", file) for file in _CARGO),
    ("GH_CONFIG_DIR", "hosts.yml"),
    ("DOCKER_CONFIG", "config.json"),
    ("GRADLE_USER_HOME", "gradle.properties"),
    ("XDG_RUNTIME_DIR", "containers/auth.json"),
)


def is_named_like_login(path: Path) -> bool:
    return path.name in {Path(name).name for name in (*IN_A_PROJECT, *IN_HOME, *IN_CONFIG_HOME, ".gitconfig")}


def swap_tokens(text: str, replacements: Mapping[str, str]) -> str:
    """Replaces each token, longest first: as it is, as in a URL, and inside base64, as in `user:token`."""
    tokens = sorted(replacements, key=len, reverse=True)

    def plain(text: str) -> str:
        for token in tokens:
            text = text.replace(token, replacements[token]).replace(quote(token, safe=""), replacements[token])
        return text

    def encoded(found: re.Match[str]) -> str:
        try:
            decoded = base64.b64decode(f"{found[0]}==").decode()
        except ValueError:
            return found[0]
        return base64.b64encode(swapped.encode()).decode() if (swapped := plain(decoded)) != decoded else found[0]

    return _BASE64.sub(encoded, plain(text))
