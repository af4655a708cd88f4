"""The objects that every stage may use. They are made once, and passed down."""

from dataclasses import dataclass

import httpx2

from handbell.boot.prefetch import Prefetch
from handbell.domain.job import Job
from handbell.domain.ledger import Ledger
from handbell.runner.deadlines import Deadlines
from handbell.runner.journal import Journal
from handbell.runner.log import Log
from handbell.secrets.store import Secrets


@dataclass(frozen=True)
class Services:
    job: Job
    secrets: Secrets
    log: Log
    http: httpx2.AsyncClient
    deadlines: Deadlines
    ledger: Ledger
    journal: Journal
    prefetch: Prefetch | None = None
