"""A certificate authority for one run."""

import secrets
import ssl
import tempfile
from collections.abc import Callable, Collection
from datetime import UTC, datetime, timedelta
from functools import cache
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID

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
