"""Makes programs trust the run's authorities, beside the system's and the job's own."""

import os
import re
import shutil
import ssl
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

import certifi

from handbell.domain.job import Job
from handbell.relay import java
from handbell.relay.authority import Authority
from handbell.secrets.credential_files import read_text

EXTRA = "NODE_EXTRA_CA_CERTS"  # adds to Node's own roots, where each of the others replaces a program's
_ALWAYS_SET = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "DENO_CERT")
_SET_OUTSIDE = ("CURL_CA_BUNDLE", "CARGO_HTTP_CAINFO")  # in the sandbox, the system's own bundle has the authorities
# These outrank the others, so they are set only where the job, or the program's own settings, name a file.
_GIT, _PIP, _NPM = "GIT_SSL_CAINFO", "PIP_CERT", "npm_config_cafile"
_WGET = "SYSTEM_WGETRC"
_SETTING = re.compile(r"^[ \t]*(?:cafile|cert)[ \t]*[=:][ \t]*[\"']?([^\"'\r\n]*[^\"'\s])", re.MULTILINE)
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----", re.ASCII)
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")


class Trust:
    def __init__(self, job: Job, folder: Path, *, for_java: bool) -> None:
        self._job = job
        self.bundle = folder / "bundle.pem"
        self._extra = folder / "extra.pem"
        self.java_store = folder / "java.p12" if for_java else None
        self._wgetrc = folder / "wgetrc"  # built with GnuTLS, wget reads none of the variables
        self._their_wgetrc = Path(os.path.realpath(job.variable(_WGET) or "/etc/wgetrc"))
        self._their_extras = [job.variable(EXTRA)]
        names = (*_ALWAYS_SET, *_SET_OUTSIDE, _GIT, _PIP, _NPM, _NPM.upper())
        self._theirs = [*((name, job.variable(name)) for name in names if job.variable(name)), *_in_settings(job)]
        self._authorities: list[Authority] = []

    def variables(self, *, in_sandbox: bool) -> dict[str, str]:
        names = (*_ALWAYS_SET, *dict(self._theirs), *(() if in_sandbox else _SET_OUTSIDE))
        variables = dict.fromkeys(names, str(self.bundle)) | {EXTRA: str(self._extra)}
        return variables if in_sandbox else variables | {_WGET: str(self._wgetrc)}

    def sandbox_files(self) -> dict[Path, str]:
        """The lists of authorities as the sandbox sees them: with one more, which can vouch for any host.

        Programs read these lists before the registries are known. Only the sandbox trusts that authority, and all its
        connections end at the relay anyway.
        """
        self._authorities.append(authority := Authority(None))
        bundle, extra = (authority.pem + file.read_bytes() for file in (self.bundle, self._extra))
        files = dict.fromkeys([self.bundle, *filter(Path.is_file, map(Path, _SYSTEM_BUNDLES))], bundle)
        if stores := java.store_files(self._job):
            files |= dict.fromkeys(stores, java.trust_store(bundle))
        return {path: os.fsdecode(text) for path, text in (files | {self._extra: extra}).items()}

    def add(self, hosts: Collection[str]) -> None:
        """Makes an authority for these hosts and their subdomains. Programs that start later trust it."""
        self._authorities.append(Authority(hosts))
        self._write()

    def include(self, file: str) -> None:
        """Takes in another file of the workflow's own authorities."""
        if file and file not in self._their_extras:
            self._their_extras.append(file)
            self._write()

    def _write(self) -> None:
        ours = b"".join(authority.pem for authority in self._authorities)
        system = next(filter(Path.is_file, map(Path, (*_SYSTEM_BUNDLES, certifi.where()))))
        theirs = [*(file for _, file in self._theirs), *self._their_extras]
        self.bundle.write_bytes(ours + _joined([str(system), *theirs]))
        self._extra.write_bytes(ours + _joined(self._their_extras))
        wgetrc = f"ca_certificate = {self.bundle}\n{read_text(self._their_wgetrc)}"
        self._wgetrc.write_bytes(wgetrc.encode(errors="surrogateescape"))
        if self.java_store:
            self.java_store.write_bytes(java.trust_store(self.bundle.read_bytes()))

    def context(self, host: str) -> ssl.SSLContext | None:
        return next((authority.context(host) for authority in self._authorities if authority.covers(host)), None)


def _in_settings(job: Job) -> Iterator[tuple[str, str]]:
    """The files of authorities that npm's and pip's settings name, each with the variable that outranks the setting."""
    home, node = Path(job.variable("HOME")), Path(shutil.which("node", path=job.variable("PATH")) or "/bin/node")
    settings = {
        _NPM: ("/etc/npmrc", node.resolve().parent.parent / "etc/npmrc", home / ".npmrc", job.workspace / ".npmrc"),
        _PIP: ("/etc/pip.conf", home / ".pip/pip.conf", home / ".config/pip/pip.conf"),
    }
    for name, files in settings.items():
        for file in files:
            yield from ((name, named) for named in _SETTING.findall(read_text(Path(os.path.realpath(file)))))


def _joined(files: Iterable[str]) -> bytes:
    """Only the certificates of plain files, since the workspace may have named any path."""
    texts = (read_text(path) for path in dict.fromkeys(Path(os.path.realpath(file)) for file in files if file))
    return "".join(f"{each}\n" for each in dict.fromkeys(_CERTIFICATE.findall("\n".join(texts)))).encode()
