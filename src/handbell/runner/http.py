"""The process's one HTTP client."""

import ssl
from contextlib import suppress
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy

import httpx2

from handbell import __version__

TIMEOUT = httpx2.Timeout(30, connect=10)
LIMITS = httpx2.Limits(keepalive_expiry=60)  # the model's connection should outlast the tool calls between requests


@cache  # loading the certificates is slow
def ssl_context(extra_certificates: str) -> ssl.SSLContext:
    """`extra_certificates` is the file in `NODE_EXTRA_CA_CERTS`, by which runners are told of a private authority."""
    context = httpx2.create_ssl_context()
    if extra_certificates:
        with suppress(OSError):  # the runner, too, carries on without a file that it cannot read
            context.load_verify_locations(extra_certificates)
    return context


def open_http(extra_certificates: str = "") -> httpx2.AsyncClient:
    """Follows no redirect and keeps no cookie, so nothing meant for one host reaches another."""
    return httpx2.AsyncClient(
        verify=ssl_context(extra_certificates),
        timeout=TIMEOUT,
        limits=LIMITS,
        headers={"User-Agent": f"handbell/{__version__}"},
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
    )
