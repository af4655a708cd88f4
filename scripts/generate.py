"""Writes both action.yml files and the reference page from the tables of inputs and outputs."""

import json
from dataclasses import dataclass, fields
from pathlib import Path

import jinja2

from handbell.domain.inputs import INPUTS_AFTER_A_KILL, input_table
from handbell.domain.outcome import Outputs
from handbell.runner.inputs import RETIRED

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Row:
    name: str
    description: str
    main: bool
    base: bool
    default: str = ""


def generated() -> dict[Path, str]:
    inputs = [
        Row(name, spec.description, spec.actions != "base", spec.actions != "main", as_typed(default))
        for name, spec, default in input_table()
    ]
    outputs = [
        Row(entry.name, entry.metadata["description"], True, entry.metadata["base"]) for entry in fields(Outputs)
    ]
    jinja = jinja2.Environment(
        loader=jinja2.FileSystemLoader(ROOT / "scripts" / "templates"),
        variable_start_string="<<",  # GitHub's expressions have the braces
        variable_end_string=">>",
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    jinja.filters["quoted"] = json.dumps
    jinja.globals.update(inputs=inputs, outputs=outputs, retired=RETIRED, inputs_after_a_kill=INPUTS_AFTER_A_KILL)
    action = jinja.get_template("action.yml.jinja")
    return {
        ROOT / "action.yml": action.render(action="main"),
        ROOT / "base-action" / "action.yml": action.render(action="base"),
        ROOT / "docs" / "reference.md": jinja.get_template("reference.md.jinja").render(),
    }


def as_typed(default: object) -> str:
    """A default as a workflow would spell it."""
    if isinstance(default, bool):
        return str(default).lower()
    return ", ".join(default) if isinstance(default, tuple) else str(default or "")


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8", newline="\n")
