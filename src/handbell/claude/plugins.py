"""Checks the `plugins` and `plugin_marketplaces` inputs before any entry reaches a command line."""

import re

from handbell.domain.errors import Problem
from handbell.domain.inputs import Inputs

MAX_PLUGIN_CHARACTERS = 512
_PLUGIN = re.compile(r"[\w@][\w@./-]*", re.ASCII)
_TRAVERSAL = re.compile(r"\.\.|\./|/\.")
_MARKETPLACE = re.compile(
    r"""
      https://[^\s/]+/\S+                     # a git repository, or a marketplace.json
    | \w[\w.-]*/[\w.-]+ (?:[@\#]\S+)?         # owner/repo, perhaps at a ref
    | (?: \.\.?[/\\] | / | [A-Za-z]:[/\\] ).* # a path
    """,
    re.VERBOSE | re.ASCII,
)


def check_plugins(inputs: Inputs) -> None:
    for entry in inputs.plugin_marketplaces:
        if not _MARKETPLACE.fullmatch(entry):
            raise Problem(
                f"`{entry}` in `plugin_marketplaces` is not a marketplace.",
                "Give an `https://` URL, `owner/repo`, or a path that starts with `./`, `../` or `/`.",
            )
    for entry in inputs.plugins:
        if len(entry) > MAX_PLUGIN_CHARACTERS or not _PLUGIN.fullmatch(entry) or _TRAVERSAL.search(entry):
            raise Problem(
                f"`{entry[:MAX_PLUGIN_CHARACTERS]}` in `plugins` is not a plugin's name.",
                f"Write `name@marketplace`, in at most {MAX_PLUGIN_CHARACTERS} ASCII letters, digits and `@-_/.`.",
            )
