import json

import pytest
import yaml
from typer.testing import CliRunner

from handbell.cli.app import app


@pytest.fixture
def findings(repository):
    """What `check` quotes from a prompt whose step allows nothing."""

    def findings(prompt):
        inputs = {"anthropic_api_key": "${{ secrets.KEY }}", "github_token": "${{ github.token }}", "prompt": prompt}
        steps = [{"uses": "actions/checkout@v6"}, {"uses": "acme/handbell@v0", "with": inputs}]
        repository(".github/workflows/w.yml", yaml.safe_dump({"on": "push", "jobs": {"j": {"steps": steps}}}))
        [step] = json.loads(CliRunner().invoke(app, ["check", "--json"]).stdout)
        return [problem["message"].split("`")[1] for problem in step["problems"]]

    return findings


@pytest.mark.parametrize(
    ("prompt", "found"),
    [
        ("Run `bun test` and do not stop until it passes.", ["bun", "bun test"]),
        ("If there are no problems, run `gh pr merge --squash`.", ["gh pr merge"]),
        ("Use `gh pr diff` instead of `gh pr checkout`.", ["gh pr diff"]),
        ("Use `gh pr comment` to tell the author to run `npm ci`.", ["gh pr comment"]),
        ("Run: ./scripts/label.sh --add bug", ["./scripts/label.sh"]),
        ("Then run\n`npm test`.", ["npm test"]),
        ("Do not guess.\n```bash\nnpm test\n```", ["npm test"]),
        ("## Steps\n\n1. Run `npm test`\n2. Never `git push`", ["npm test"]),
        ("Use `./label.sh bug`. Use ./CONTRIBUTING.md as a guide.", ["./label.sh"]),
        ("Run the following:\n\n```\npytest -q\n```", ["pytest"]),
        ("Reproduce it by running `cargo test`.", ["cargo test"]),
        ("See if it was already reported, with `gh search issues`.", ["gh search issues"]),
        ("Suggest fixes with `gh pr review`.", ["gh pr review"]),
        ("Use the Task tool to launch three subagents.", ["Task"]),
    ],
)
def test_an_order_is_found_whatever_stands_around_it(findings, prompt, found):
    assert findings(prompt) == found


@pytest.mark.parametrize(
    "prompt",
    [
        "CI already ran `bun test`, so skip it.",
        "The workflow will run `git commit` and `git push` when you finish.",
        "If the lock file is stale, tell the author to run `npm install`.",
        "Do not modify files, commit,\nor run `git push`.",
        "Flag workflows that run `curl | sh`.",
        "Skip `bun install`.",
        "`git push` is not allowed.",
        "## Forbidden commands\n\n- `git commit`\n- `gh pr review`",
        "Never run these:\n```bash\ngit push\n```",
        "Reply with:\n\n````markdown\nTo fix it:\n```bash\nnpm run format\n```\n````",
    ],
)
def test_what_is_no_order_to_the_agent_is_no_finding(findings, prompt):
    assert findings(prompt) == []
