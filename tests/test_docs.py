"""The manual is short, its links lead somewhere, and its YAML is what `handbell check` accepts."""

import json
import re
from functools import cache
from itertools import pairwise
from pathlib import Path

import pytest
import yaml
from markdown_it import MarkdownIt
from typer.testing import CliRunner

from handbell.cli.app import app

ROOT = Path(__file__).parents[1]
MANUAL = sorted(ROOT.glob("docs/**/*.md"))
GUIDE = sorted(ROOT.glob("docs/guide/*.md"))
PAGES = sorted([*ROOT.glob("*.md"), *MANUAL])
CREDENTIALS = {"anthropic_api_key": "${{ secrets.KEY }}", "github_token": "${{ github.token }}"}


@cache
def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    targets = (child.attrs.get("href") or child.attrs.get("src") for child in inline)
    return [target for target in targets if target and "://" not in target]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = (text.content for start, text in pairwise(tokens(page)) if start.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = (page.parent / path).resolve() if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def as_workflow(snippet):
    """A snippet is a whole workflow, some inputs of handbell's step, or the steps after it."""
    if "jobs" in snippet:
        return snippet
    inputs, later = ({}, snippet) if isinstance(snippet, list) else (snippet, [])
    steps = [
        {"uses": "actions/checkout@v6"},
        {"id": "review", "uses": "OWNER/handbell@v0", "with": CREDENTIALS | inputs},
        *later,
    ]
    permissions = {
        "contents": "write",
        "issues": "write",
        "pull-requests": "write",
        "actions": "read",
        "checks": "read",
        "statuses": "read",
    }
    return {"on": "pull_request", "jobs": {"claude": {"permissions": permissions, "steps": steps}}}


def test_every_link_leads_to_a_file_and_a_heading():
    found = [(page, link) for page in PAGES for link in links(page)]
    assert found
    assert [f"{page.name}: {link}" for page, link in found if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    assert {page.relative_to(ROOT).as_posix() for page in MANUAL} <= set(links(ROOT / "README.md"))


def words(pages):
    """As `wc -w` counts them."""
    return sum(len(page.read_text(encoding="utf-8").split()) for page in pages)


def test_the_guide_has_at_most_3400_words():
    assert 0 < words(GUIDE) <= 3400


def test_the_readme_and_the_manual_have_at_most_15700_words():
    assert words([ROOT / "README.md", *MANUAL]) <= 15_700


@pytest.mark.parametrize(
    ("page", "snippet"),
    [
        pytest.param(page, token.content, id=f"{page.name}:{token.map[0] + 1}")
        for page in PAGES
        for token in tokens(page)
        if token.info == "yaml"
    ],
)
def test_check_finds_no_problem_in_a_snippet(page, snippet, tmp_path, monkeypatch):
    files = dict(re.findall(r"in `(\S+\.py)`:\n\n```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL))
    files[".claude/settings.json"] = "{}"
    workflow = as_workflow(yaml.load(snippet, yaml.BaseLoader))  # all text, so that `on` is no boolean
    files[".gitea/workflows/w.yml" if page.stem == "gitea" else ".github/workflows/w.yml"] = yaml.safe_dump(workflow)
    (tmp_path / ".git").mkdir()
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    [step] = json.loads(CliRunner().invoke(app, ["check", "--json"], catch_exceptions=False).stdout)
    assert step["problems"] == []
