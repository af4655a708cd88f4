"""Makes programs trust the run's authorities, beside the system's and the job's own."""

import os
import re
import shutil
import ssl
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import certifi
from cryptography import x509
from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12

from handbell.auth.model import ModelAccess
from handbell.domain.job import Job
from handbell.relay.authority import Authority
from handbell.secrets.credential_files import read_text

_EXTRA = "NODE_EXTRA_CA_CERTS"  # adds to Node's own roots, where each of the others replaces a program's
_ALWAYS_SET = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "DENO_CERT")
_SET_OUTSIDE = ("CURL_CA_BUNDLE", "CARGO_HTTP_CAINFO")  # in the sandbox, the system's own bundle has the authorities
# These outrank the others, so they are set only where the job, or the program's own settings, name a file.
_GIT, _PIP, _NPM = "GIT_SSL_CAINFO", "PIP_CERT", "npm_config_cafile"
_WGET, _JAVA = "SYSTEM_WGETRC", "JAVA_TOOL_OPTIONS"
_SETTING = re.compile(r"^[ \t]*(?:cafile|cert)[ \t]*[=:][ \t]*[\"']?([^\"'\r\n]*[^\"'\s])", re.MULTILINE)
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----", re.ASCII)
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
_JAVA_BUILDS = ("pom.xml", "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts", "build.sbt")


class Trust:
    """Makes an authority for `hosts` and their subdomains."""

    def __init__(self, job: Job, hosts: Collection[str]) -> None:
        self._job, self._authorities, self.folder = job, [Authority(hosts)], job.folder / "relay"
        self.bundle, self._extra = self.folder / "bundle.pem", self.folder / "extra.pem"
        names = (*_ALWAYS_SET, *_SET_OUTSIDE, _GIT, _PIP, _NPM, _NPM.upper())
        theirs = [*((name, job.variable(name)) for name in names if job.variable(name)), *_in_settings(job)]
        self._names = (*_ALWAYS_SET, *dict(theirs))
        system = next(filter(os.path.isfile, (*_SYSTEM_BUNDLES, certifi.where())))
        ours, extra = self._authorities[0].pem, job.variable(_EXTRA)
        self.folder.mkdir(exist_ok=True)
        self.bundle.write_bytes(ours + _certificates([system, *(file for _, file in theirs), extra]))
        self._extra.write_bytes(ours + _certificates([extra]))
        # Built with GnuTLS, wget reads none of the variables.
        wgetrc = f"ca_certificate = {self.bundle}\n{_read(job.variable(_WGET) or '/etc/wgetrc')}"
        (self.folder / "wgetrc").write_bytes(os.fsencode(wgetrc))

    def variables(self, *, in_sandbox: bool) -> dict[str, str]:
        names = (*self._names, *(() if in_sandbox else _SET_OUTSIDE))
        variables = dict.fromkeys(names, str(self.bundle)) | {_EXTRA: str(self._extra)}
        return variables if in_sandbox else variables | {_WGET: str(self.folder / "wgetrc")}

    def for_java(self, registries: Iterable[str], port: int) -> dict[str, str]:
        """Java reads neither proxy variables nor bundles. A build that names none of the `registries` is left alone,
        since Java announces its options at every start, and may have its own authorities."""
        job, store = self._job, self.folder / "java.p12"
        files = [*(job.workspace / name for name in _JAVA_BUILDS), Path(job.variable("HOME"), ".m2/settings.xml")]
        text = "\n".join(map(read_text, files)).lower()
        if not any(f"{url}/".lower() in text for url in registries):
            return {}
        store.write_bytes(_java_store(self.bundle.read_bytes()))
        ours = f'-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port} "-Djavax.net.ssl.trustStore={store}"'
        return {_JAVA: f"{ours} {job.variable(_JAVA)}".strip()}  # the job's own come last, and so win

    def include(self, model: ModelAccess) -> None:
        """Takes in the authorities that `settings` name for a provider which Claude Code reaches itself."""
        if model.direct and (more := _certificates([model.network.get(_EXTRA, "")])):
            for file in (self.bundle, self._extra):
                file.write_bytes(file.read_bytes() + more)

    def sandbox_files(self) -> dict[Path, str]:
        """The lists of authorities as the sandbox sees them: with one more, which can vouch for any host.

        Programs read these lists before the registries are known. Only the sandbox trusts that authority, and all its
        connections end at the relay anyway.
        """
        self._authorities.append(authority := Authority(None))
        bundle, extra = (authority.pem + file.read_bytes() for file in (self.bundle, self._extra))
        files = dict.fromkeys([self.bundle, *filter(Path.is_file, map(Path, _SYSTEM_BUNDLES))], bundle)
        if stores := _stores_of_jdks(self._job):
            files |= dict.fromkeys(stores, _java_store(bundle))
        return {path: os.fsdecode(text) for path, text in (files | {self._extra: extra}).items()}

    def context(self, host: str) -> ssl.SSLContext | None:
        return next((authority.context(host) for authority in self._authorities if authority.covers(host)), None)


def _in_settings(job: Job) -> Iterator[tuple[str, str]]:
    """The files of authorities that npm's and pip's settings name, each with the variable that outranks the setting."""
    home, node = Path(job.variable("HOME")), Path(shutil.which("node", path=job.variable("PATH")) or "/bin/node")
    for file in ("/etc/npmrc", node.resolve().parent.parent / "etc/npmrc", home / ".npmrc", job.workspace / ".npmrc"):
        yield from ((_NPM, named) for named in _SETTING.findall(_read(file)))
    for file in ("/etc/pip.conf", home / ".pip/pip.conf", home / ".config/pip/pip.conf"):
        yield from ((_PIP, named) for named in _SETTING.findall(_read(file)))


def _certificates(files: Iterable[str]) -> bytes:
    """Only the certificates of plain files, since the workspace may have named any path."""
    found = _CERTIFICATE.findall("\n".join(map(_read, dict.fromkeys(files))))
    return "".join(f"{each}\n" for each in dict.fromkeys(found)).encode()


def _read(file: str | Path) -> str:
    return read_text(Path(os.path.realpath(file)))


def _stores_of_jdks(job: Job) -> set[Path]:
    homes = [Path(value) for name, value in job.environment.items() if name.startswith("JAVA_HOME")]
    homes += Path("/usr/lib/jvm").glob("*")
    if program := shutil.which("java", path=job.variable("PATH")):
        homes.append(Path(program).resolve().parent.parent)
    stores = (home / folder / "security/cacerts" for home in homes for folder in ("lib", "jre/lib"))
    return {store.resolve() for store in stores if store.is_absolute() and os.access(store, os.R_OK)}


def _java_store(bundle: bytes) -> bytes:
    entries = []
    for index, pem in enumerate(re.split(rb"(?=-----BEGIN)", bundle)):
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # some old roots break today's rules
            entries.append(pkcs12.PKCS12Certificate(x509.load_pem_x509_certificate(pem), b"%d" % index))
    return pkcs12.serialize_java_truststore(entries, NoEncryption())
