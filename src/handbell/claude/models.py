"""The models and levels of effort that a person may choose for one run."""

import re
from collections.abc import Mapping
from typing import Any

from handbell.domain.errors import Problem

EFFORTS = ("low", "medium", "high", "xhigh", "max")
FAMILIES = ("opus", "sonnet", "haiku", "fable")
_ALIASES = (*FAMILIES, "opusplan", "best", "default")
_FULL_NAME = re.compile(rf"([\w.:/-]+[./])?claude-[\d-]*({'|'.join(FAMILIES)})-\d[\w.:@-]*", re.ASCII)


def check_model(chosen: str, report: Mapping[str, Any]) -> None:
    """`report` answers `get_settings`. Claude Code sends any name on, and silently replaces one that is not allowed."""
    name, shown = chosen.removesuffix("[1m]"), f"`{chosen[:80].replace('`', '')}`"
    available = report.get("effective", {}).get("availableModels")
    listed = [str(entry).lower().removesuffix("[1m]") for entry in available or ()]
    remedy = f"Choose one of {', '.join(f'`{each}`' for each in available or FAMILIES)}"
    if not (name in (*_ALIASES, *listed) or _FULL_NAME.fullmatch(name)):
        raise Problem(f"{shown} is not a model.", remedy if available else f"{remedy}, or give a model's full name.")
    applied = str(report.get("applied", {}).get("model", ""))
    full_name = applied if name in FAMILIES and name in applied else name
    if available is not None and not any(entry == name or entry in full_name for entry in listed):
        raise Problem(f"`availableModels` does not allow {shown}.", remedy if available else "Leave out `/model`.")
