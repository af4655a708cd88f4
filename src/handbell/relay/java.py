"""Java reads neither proxy variables nor bundles of authorities, so a build that needs the relay is told otherwise."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12

from handbell.credentials.credential_files import read_text
from handbell.domain.job import Job

OPTIONS = "JAVA_TOOL_OPTIONS"

_BUILD_FILES = ("pom.xml", "build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts", "build.sbt")


def builds_with(registries: Iterable[str], job: Job) -> bool:
    """Other builds are left alone: Java announces its options at every start, and may have its own authorities."""
    files = [*(job.workspace / name for name in _BUILD_FILES), Path(job.variable("HOME"), ".m2/settings.xml")]
    text = "\n".join(map(read_text, files)).lower()
    return any(f"{url}/".lower() in text for url in registries)


def options(job: Job, port: int, store: Path) -> str:
    """The job's own come last, and so win."""
    ours = f'-Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port} "-Djavax.net.ssl.trustStore={store}"'
    return f"{ours} {job.variable(OPTIONS)}".strip()


def trust_store(bundle: bytes) -> bytes:
    entries = []
    for index, pem in enumerate(re.split(rb"(?=-----BEGIN)", bundle)):
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # some old roots break today's rules
            entries.append(pkcs12.PKCS12Certificate(x509.load_pem_x509_certificate(pem), b"%d" % index))
    return pkcs12.serialize_java_truststore(entries, NoEncryption())
