"""Checks handbell against what GitHub publishes: its GraphQL schema and its example webhook payloads.

Needs npm, and fetches the newest release of both.
"""

import json
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import graphql

from handbell.domain.errors import Skip
from handbell.events.parse import parse_event

ROOT = Path(__file__).parent.parent
FETCH_SECONDS = 180


def fetch(package: str, member: str) -> str:
    """One file of an npm package. Nothing of the package is installed or run."""
    with tempfile.TemporaryDirectory() as folder:
        command = ["npm", "pack", "--silent", "--ignore-scripts", package]
        packed = subprocess.run(
            command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True, timeout=FETCH_SECONDS
        )
        name = packed.stdout.strip()
        print(f"Fetched {name}")
        with tarfile.open(Path(folder, name)) as archive:
            return archive.extractfile(f"package/{member}").read().decode("utf-8-sig")


def check_documents(schema_text: str) -> Iterator[str]:
    schema = graphql.build_schema(schema_text, assume_valid=True, assume_valid_sdl=True)
    rules = [*graphql.specified_rules, graphql.NoDeprecatedCustomRule]
    paths = sorted(ROOT.glob("src/**/*.graphql"))
    for path in paths:
        for error in graphql.validate(schema, graphql.parse(path.read_text(encoding="utf-8")), rules):
            yield f"{path.relative_to(ROOT)}: {error.message}"
    print(f"Validated {len(paths)} GraphQL documents")


def check_payloads(events: list[dict[str, Any]]) -> Iterator[str]:
    examples = [(event["name"], payload) for event in events for payload in event["examples"]]
    for name, payload in examples:
        try:
            parse_event(name, payload, (payload.get("sender") or {}).get("login", "ghost"))
        except Skip:
            continue
        except Exception as error:
            yield f"{name} ({payload.get('action', 'no action')}): {error!r}"
    print(f"Parsed {len(examples)} payloads of {len(events)} events")


def main() -> int:
    mismatches = [
        *check_documents(fetch("@octokit/graphql-schema", "schema.graphql")),
        *check_payloads(json.loads(fetch("@octokit/webhooks-examples", "api.github.com/index.json"))),
    ]
    print(*mismatches, f"{len(mismatches)} mismatches", sep="\n")
    return bool(mismatches)


if __name__ == "__main__":
    sys.exit(main())
