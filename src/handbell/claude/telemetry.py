"""Claude Code's OpenTelemetry export, as its variables and settings ask for it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

_SIGNALS = ("METRICS", "LOGS", "TRACES")
_CREDENTIAL = re.compile(r"OTEL_EXPORTER_OTLP_\w*(HEADERS|CLIENT_KEY)")
_DEFAULT_ENDPOINTS = ("http://localhost:4317", "http://localhost:4318")


@dataclass(frozen=True)
class Export:
    endpoints: tuple[str, ...] = ()
    has_credential: bool = False


def read_export(variables: Mapping[str, str], settings: Mapping[str, Any]) -> Export:
    given = {name: str(value).strip() for name, value in {**variables, **settings.get("env", {})}.items()}
    signals = [signal for signal in _SIGNALS if "otlp" in given.get(f"OTEL_{signal}_EXPORTER", "").lower()]
    if not signals or given.get("CLAUDE_CODE_ENABLE_TELEMETRY", "").lower() in ("", "0", "false"):
        return Export()
    endpoints: list[str] = []
    for signal in signals:
        named = given.get(f"OTEL_EXPORTER_OTLP_{signal}_ENDPOINT") or given.get("OTEL_EXPORTER_OTLP_ENDPOINT")
        endpoints += [named] if named else _DEFAULT_ENDPOINTS
    in_variables = any(value for name, value in given.items() if _CREDENTIAL.fullmatch(name))
    return Export(tuple(endpoints), in_variables or bool(settings.get("otelHeadersHelper")))
