"""Java reads neither proxy variables nor bundles of authorities, so it learns of the relay in other ways."""

import os
import re
import shutil
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import NoEncryption, pkcs12

from handbell.domain.job import Job
from handbell.secrets.credential_files import read_text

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


def store_files(job: Job) -> set[Path]:
    """The list of authorities of each JDK on the machine."""
    homes = [Path(value) for name, value in job.environment.items() if name.startswith("JAVA_HOME")]
    homes += Path("/usr/lib/jvm").glob("*")
    if program := shutil.which("java", path=job.variable("PATH")):
        homes.append(Path(program).resolve().parent.parent)
    stores = (home / folder / "security/cacerts" for home in homes for folder in ("lib", "jre/lib"))
    return {store.resolve() for store in stores if store.is_absolute() and os.access(store, os.R_OK)}


def trust_store(bundle: bytes) -> bytes:
    entries = []
    for index, pem in enumerate(re.split(rb"(?=-----BEGIN)", bundle)):
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # some old roots break today's rules
            entries.append(pkcs12.PKCS12Certificate(x509.load_pem_x509_certificate(pem), b"%d" % index))
    return pkcs12.serialize_java_truststore(entries, NoEncryption())
