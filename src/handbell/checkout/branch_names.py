"""Names for handbell's own branches."""

import re
from collections.abc import Mapping
from datetime import datetime

from handbell.domain.errors import Problem
from handbell.domain.event import Subject
from handbell.domain.inputs import Inputs

_DEFAULT_TEMPLATE = "{{prefix}}{{entityType}}-{{entityNumber}}-{{timestamp}}"
_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_WORD_LIMIT = 60
# git's rules, from git-check-ref-format(1).
_INVALID = re.compile(r"[\x00-\x20\x7f~^:?*[\\]|\.\.|@\{|(?:^|/)\.|\.lock(?:/|$)|\.$|^[-@]$|^-|^HEAD$")


def branch_name(inputs: Inputs, subject: Subject, now: datetime, sha: str) -> str:
    """A template that gives nothing falls back to the default name."""
    values = _fixed_values(inputs, subject) | {
        "timestamp": now.strftime("%Y%m%d-%H%M"),
        "sha": sha[:8],
        "label": _slug(subject.labels[0] if subject.labels else "") or _entity_type(subject),
        "description": _slug("-".join(re.sub(r"[^\w-]", "", word) for word in subject.title.split()[:5])),
    }
    name = _fill(inputs.branch_name_template, values) or _fill(_DEFAULT_TEMPLATE, values).lower()
    if _INVALID.search(name):
        raise Problem(f"git does not accept the branch name {name!r}.", "Change `branch_prefix` or the name template.")
    return name


def side_prefix(inputs: Inputs, subject: Subject, now: datetime) -> str:
    return _fill(_DEFAULT_TEMPLATE, _fixed_values(inputs, subject) | {"timestamp": now.strftime("%Y%m%d-%H%M")}).lower()


def is_own_branch(name: str, inputs: Inputs, subject: Subject) -> bool:
    """Whether handbell could have made this name for this issue or pull request."""
    open_values = {
        "timestamp": r"\d{8}-\d{4}",
        "sha": "[0-9a-f]{8}",
        "label": "[a-z0-9-]+",
        "description": "[a-z0-9-]*",
    }
    # Filled as a real name is, with private-use characters standing in for what varies.
    stand_ins = {variable: chr(0xE000 + index) for index, variable in enumerate(open_values)}
    for template in filter(None, (inputs.branch_name_template, _DEFAULT_TEMPLATE)):
        pattern = re.escape(_fill(template, _fixed_values(inputs, subject) | stand_ins))
        for variable, stand_in in stand_ins.items():
            pattern = pattern.replace(stand_in, open_values[variable])
        if re.fullmatch(rf"{pattern}(?:-[0-9a-f]+)?", name, re.IGNORECASE):
            return True
    return False


def _fixed_values(inputs: Inputs, subject: Subject) -> dict[str, str]:
    return {"prefix": inputs.branch_prefix, "entityType": _entity_type(subject), "entityNumber": str(subject.number)}


def _entity_type(subject: Subject) -> str:
    return "pr" if subject.is_pull else "issue"


def _slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower())[:_WORD_LIMIT].strip("-")


def _fill(template: str, values: Mapping[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        if match[1] not in values:
            known = ", ".join(values)
            raise Problem(f"`branch_name_template` has the unknown variable `{match[1]}`.", f"Use one of {known}.")
        return values[match[1]]

    return re.sub(r"/+", "/", _VARIABLE.sub(value, template)).strip("/")
