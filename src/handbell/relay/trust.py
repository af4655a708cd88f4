"""The run's certificate authorities, and the means by which programs trust them beside the system's and the job's."""

import os
import re
import secrets
import shutil
import ssl
import tempfile
import warnings
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Any

import certifi
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12
from cryptography.x509.oid import ExtendedKeyUsageOID

from handbell.auth.model import ModelAccess
from handbell.domain.job import Job
from handbell.secrets.credential_files import read_text

LIFETIME = timedelta(days=6)  # a job on a self-hosted runner may take five

_PEM = serialization.Encoding.PEM
# A kind of name that no constraint mentions is permitted, so each kind gets one that matches nothing real.
_NO_NAMES = (x509.DNSName("invalid"), x509.IPAddress(ip_network("0.0.0.0/32")))
_SUBJECT = "handbell-relay.invalid"  # for an IP address, GnuTLS holds this name to the constraints too
_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=True,
    encipher_only=False,
    decipher_only=False,
)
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


class Authority:
    """Its key never leaves this process's memory. It can vouch only for `hosts` and their subdomains, if given."""

    def __init__(self, hosts: Collection[str] | None) -> None:
        self._hosts = hosts
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = _name(f"handbell relay {secrets.token_hex(4)}")
        self.context = cache(self._new_context)
        draft = (
            self._draft(self._name, self._key)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_SIGNS_CERTIFICATES, critical=True)
        )
        if hosts is not None:
            permitted = [*_NO_NAMES, *(_general_name(host, ip_network) for host in sorted(hosts))]
            draft = draft.add_extension(x509.NameConstraints(permitted, None), critical=True)
        self.pem = draft.sign(self._key, hashes.SHA256()).public_bytes(_PEM)

    def covers(self, host: str) -> bool:
        return self._hosts is None or any(f".{host}".endswith(f".{name}") for name in self._hosts)

    def _new_context(self, host: str) -> ssl.SSLContext:
        """What a server needs to be taken for `host`."""
        key = ec.generate_private_key(ec.SECP256R1())
        certificate = (
            self._draft(_name(_SUBJECT), key)
            .add_extension(x509.SubjectAlternativeName([_general_name(host, ip_address)]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()), critical=False)
            .sign(self._key, hashes.SHA256())
        )
        # `ssl` loads a key only from a file, so it passes through one under a password that stays here.
        password = secrets.token_hex(32).encode()
        encryption = serialization.BestAvailableEncryption(password)
        locked = key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, encryption)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "host.pem")
            file.write_bytes(locked + certificate.public_bytes(_PEM))
            context.load_cert_chain(file, password=password)
        context.set_alpn_protocols(["http/1.1"])
        return context

    def _draft(self, subject: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
        now = datetime.now(UTC)
        return (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(self._name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(hours=1))
            .not_valid_after(now + LIFETIME)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        )


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def _general_name(host: str, parse_address: Callable[[str], Any]) -> x509.GeneralName:
    try:
        return x509.IPAddress(parse_address(host))
    except ValueError:
        return x509.DNSName(host)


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
