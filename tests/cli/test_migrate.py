import json
from pathlib import Path
from textwrap import dedent, indent

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from handbell.claude.args import parse_claude_args
from handbell.cli.app import app
from handbell.cli.expressions import substitute
from handbell.cli.migration.rewrite import Migration
from handbell.cli.yaml_nodes import Document
from handbell.domain.errors import Problem

FILE = ".github/workflows/w.yml"
OLD, NEW, SHA = "anthropics/claude-code-action", "acme/handbell@v0", "0123456789" * 4
BEFORE = """\
# Réponses 🔔
on: [pull_request]
jobs:
  review:
    steps:
      - uses: actions/checkout@v6 # v6

      - name: Review
        uses: "anthropics/claude-code-action@beta" # beta
        with:
          mode: tag
          # What to do
          direct_prompt: >-
            Review this,
            kindly.
          'custom_instructions': "Be brief"
          # What it may do
          allowed_tools: |
            # Tests
            Bash(npm test) # all of them
            Edit,Write,

          max_turns: 5 # it adds up
          github_token: ${{ github.token }}
"""
AFTER = """\
# Réponses 🔔
on: [pull_request]
jobs:
  review:
    steps:
      - uses: actions/checkout@v6 # v6

      - name: Review
        uses: "acme/handbell@v0"
        with:
          # What to do
          prompt: >-
            Review this,
            kindly.
          'instructions': "Be brief"

          # What it may do
          # it adds up
          claude_args: |
            --allowedTools
              # Tests
              'Bash(npm test)' # all of them
              Edit,Write
            --max-turns 5
          track_progress: true
          github_token: ${{ github.token }}
"""


def run(*words):
    return CliRunner().invoke(app, ["migrate", "--action", NEW, *words], catch_exceptions=False)


def workflow(steps, on="workflow_dispatch"):
    return f"on: {on}\njobs:\n  j:\n    steps:\n      - uses: actions/checkout@v6\n{indent(dedent(steps), ' ' * 6)}"


def step(ref="beta", on="workflow_dispatch", uses=OLD, **inputs):
    return workflow(yaml.safe_dump([{"uses": f"{uses}@{ref}", "with": inputs}], sort_keys=False), on)


@pytest.fixture
def migrated(repository):
    """The new text and the command's result. A second run must change nothing."""

    def migrated(text):
        file = repository(FILE, text)
        result, once = run(), file.read_bytes()
        assert run().exit_code == result.exit_code and file.read_bytes() == once
        return once.decode(), result

    return migrated


def inputs_of(text):
    return yaml.load(text, yaml.BaseLoader)["jobs"]["j"]["steps"][-1].get("with")


@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("\ufeff", "\r\n"), ("", "\r")])
def test_only_what_the_switch_needs_is_changed(migrated, bom, newline):
    text, result = migrated(bom + BEFORE.replace("\n", newline))
    assert text == bom + AFTER.replace("\n", newline)
    assert "\n-          mode: tag\n" in result.stdout and "Rewrote 1 step in 1 file." in result.stdout
    assert result.exit_code == 0


def test_check_shows_the_diff_and_changes_nothing(repository):
    file = repository(FILE, BEFORE)
    result = run("--check")
    assert (result.exit_code, file.read_text()) == (1, BEFORE) and f'+        uses: "{NEW}"' in result.stdout
    run()
    assert run("--check").exit_code == 0


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"{OLD}@{SHA} # v1.0.23", NEW),
        (f"{OLD}@{SHA}  #v1 # zizmor: ignore[x]", f"{NEW}  # zizmor: ignore[x]"),
        (f"{OLD}@{SHA} # ratchet:{OLD}@v1", NEW),
        (f"{OLD}@{SHA} # tag=v1.0.2 - audited", f"{NEW} # audited"),
        (f"{OLD}@v1 # main reviewer, 2 a day", f"{NEW} # main reviewer, 2 a day"),
        ("'Anthropics/Claude-Code-Action@main'", f"'{NEW}'"),
        (f"{OLD}/base-action@v1", "acme/handbell/base-action@v0"),
        ("anthropics/claude-code-base-action@beta", "acme/handbell/base-action@v0"),
        ("OWNER/handbell@v0", NEW),
        ("other/handbell@v7 # v7", "other/handbell@v7 # v7"),
        (f"{OLD}/agent-approval-check@v1", f"{OLD}/agent-approval-check@v1"),
    ],
)
def test_the_uses_line(migrated, before, after):
    assert migrated(workflow(f"- uses: {before}"))[0] == workflow(f"- uses: {after}")


def test_a_lost_pin_and_the_placeholder_are_pointed_out(repository):
    repository(FILE, step(SHA, prompt="Go"))
    said = CliRunner().invoke(app, ["migrate"]).stdout
    assert "is a placeholder" in said and "was pinned to a commit" in said


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (step(mode="agent", direct_prompt="Go", on="issues"), {"prompt": "Go"}),
        (step(override_prompt="Go"), {"prompt": "Go"}),
        (step(SHA, "issues", direct_prompt="Go"), {"track_progress": "true", "prompt": "Go"}),
        (step(on="issues", mode="tag"), None),
        (step("v1", direct_prompt="Go", model=""), {"prompt": "Go"}),
        (step("v0", uses="acme/handbell", max_turns=3), {"claude_args": "--max-turns 3\n"}),
        (step("v1", model="old", claude_args="--model new"), {"claude_args": "--model new"}),
        (step("v1", max_turns=3, claude_args="${{ vars.A }}"), {"claude_args": "--max-turns 3\n${{ vars.A }}\n"}),
        (step(model="${{ vars.M || 'opus' }}"), {"claude_args": "--model '${{ vars.M || 'opus' }}'\n"}),
        (
            step(claude_env="A: b", settings="s.json"),
            {"settings": "s.json", "claude_args": """--settings '{"env": {"A": "b"}}'\n"""},
        ),
        (
            step(uses="anthropics/claude-code-base-action", prompt="Go", system_prompt="It's\nfine"),
            {"prompt": "Go", "claude_args": '--system-prompt "It\'s\nfine"\n'},
        ),
    ],
)
def test_retired_inputs_become_their_replacements(migrated, before, after):
    assert inputs_of(migrated(before)[0]) == after


def test_variables_stay_text_whatever_an_expression_gives(migrated):
    text, _ = migrated(step(claude_env='CI: true\n# note\nURL: "http://x:1"\nKEY: ${{ secrets.KEY }}\n'))
    settings = substitute(inputs_of(text)["settings"], {"secrets": {"KEY": 'a"b'}})
    assert json.loads(settings) == {"env": {"CI": "true", "URL": "http://x:1", "KEY": 'a"b'}}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (step(mode="experimental-review"), "no exact counterpart"),
        (step(mode="${{ vars.MODE }}"), "no exact counterpart"),
        (step(override_prompt="Review $PR_NUMBER"), "`$PR_NUMBER`"),
        (step(on="issue_comment", override_prompt="Go"), "waits for a mention"),
        (step(on="issue_comment", prompt="Go"), "v0 ignores `prompt`"),
        (step(experimental_allowed_domains=".example.com"), "allowed_hosts"),
        (step(claude_env="A: x-${{ vars.A }}"), "partly an expression"),
        (step("v1", allowed_tools="Read", claude_args="Bash"), "belong to no flag"),
        (step(uses="anthropics/claude-code-base-action", system_prompt="${{ vars.P }}"), "INPUT_SYSTEM_PROMPT"),
        (workflow(f"- {{uses: {OLD}@beta, with: &w {{model: a}}}}\n- {{uses: b/c@v1, with: *w}}"), "shares an anchor"),
        (workflow(f"- {{uses: {OLD}@beta, with: {{model: &m a}}}}\n- {{name: *m, run: x}}"), "shares an anchor"),
    ],
)
def test_a_step_that_would_mean_something_else_is_left_as_it_is(migrated, text, said):
    after, result = migrated(text)
    assert (after, result.exit_code) == (text, 1) and said in result.stdout


@pytest.mark.parametrize(
    ("inputs", "kept"),
    [
        ({"direct_prompt": "Go"}, "direct_prompt"),
        ({"allowed_non_write_users": "*", "allowed_tools": "Bash"}, "allowed_tools"),
    ],
)
def test_what_v1_ignores_stays_off_where_it_would_change_who_can_do_what(migrated, inputs, kept):
    text, result = migrated(step("v1", "issue_comment", **inputs))
    assert NEW in text and inputs_of(text) == inputs and f"`{kept}` has no effect today" in result.stdout


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (step("v1", prompt="Go", allowed_tools="Edit"), "take effect: `allowed_tools`"),
        (step("v1", prompt="Go", show_full_output="True"), "reads `True` as false"),
        (step(direct_prompt="Go"), "v0 let the agent edit"),
        (step("v1", prompt="Run `bun test`."), "setup-bun"),
        (step("v1", prompt="Go", timeout_minutes=2), "`timeout_minutes` was ignored so far"),
    ],
)
def test_it_ends_with_what_is_left_to_decide(migrated, text, said):
    assert said in migrated(text)[1].stdout.partition("Left for you to decide")[2]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("{mode: tag, a: b, model: x, max_turns: 2}", '{a: b, claude_args: "--model x\\n--max-turns 2"}'),
        ("{a: b, mode: tag}", "{a: b}"),
        ("{model: x, claude_args: --verbose}", '{claude_args: "--model x\\n--verbose"}'),
        (
            "\n    model: x\n    claude_args: >-\n      --verbose\n",
            "\n    claude_args: >-\n      --model x\n      --verbose\n",
        ),
        (
            "\n    claude_args: | # mine\n        # a\n    model: x",
            "\n    claude_args: | # mine\n        --model x\n        # a\n",
        ),
    ],
)
def test_each_style_of_yaml_is_kept(migrated, before, after):
    assert migrated(workflow(f"- uses: {OLD}@v1\n  with: {before}"))[0] == workflow(f"- uses: {NEW}\n  with: {after}")


def test_steps_that_share_anchors_switch_together(migrated):
    shared = "- uses: &u {}\n  with: &w\n    {}\n- uses: *u\n  with: *w\n"
    after = shared.format(NEW, "claude_args: |\n      --model x")
    assert migrated(workflow(shared.format(f"{OLD}@beta", "model: x")))[0] == workflow(after)


def test_composite_actions_are_found_and_a_broken_file_stops_nothing(repository):
    composite = "name: Ours\nruns:\n  using: composite\n  steps:\n    - uses: {}\n"
    repository(FILE, workflow("- uses: ./ci/outer"))
    repository("ci/outer/action.yml", composite.format("./ci/inner"))
    files = [
        repository(name, composite.format(f"{OLD}@v1")) for name in ("ci/inner/action.yaml", ".github/a/action.yml")
    ]
    repository(".github/workflows/broken.yml", "jobs: [")
    result = run()
    assert [file.read_text() for file in files] == [composite.format(NEW)] * 2
    assert result.exit_code == 1 and "broken.yml:2: error" in result.stdout


def test_an_action_must_be_named_as_one(repository):
    with pytest.raises(Problem, match="names no action"):
        run("--action", "x: y")


TEXT = st.text(st.sampled_from("ab é'\"\\$#`:,{}\n-"), min_size=1, max_size=12).map(lambda text: f"x{text}x")


@given(TEXT, TEXT, st.sampled_from([None, "|", ">", '"', "'"]), st.booleans(), st.booleans())
def test_any_value_in_any_style_reaches_claude_code_as_it_was(system, model, style, flow, has_args):
    inputs = {"system_prompt": system, "prompt": "Go", "model": model}
    inputs |= {"claude_args": "--max-turns 3"} if has_args else {}
    data = {"on": "push", "jobs": {"j": {"steps": [{"uses": f"{OLD}/base-action@v1", "with": inputs}]}}}
    text = yaml.safe_dump(data, default_style=style, default_flow_style=flow, allow_unicode=True, sort_keys=False)
    after = inputs_of(Migration(Document(Path("w.yml"), text), Path("none"), NEW).after.text)
    args = parse_claude_args(after["claude_args"])
    assert (args.prompts.get("--system-prompt", ""), args.model, args.max_turns) == (
        system,
        model,
        3 if has_args else None,
    )
    assert after.keys() == {"prompt", "claude_args"}


@pytest.mark.parametrize(
    ("action", "expected"),
    [(NEW, f"https://github.com/{NEW}"), (f"https://example.com:3000/{NEW}",) * 2, ("./handbell",) * 2],
)
def test_a_workflow_on_gitea_keeps_a_full_address(repository, action, expected):
    text = "on: issues\njobs:\n  j:\n    steps:\n      - uses: {}\n"
    file = repository(".gitea/workflows/w.yml", text.format(f"https://github.com/{OLD}@v1"))
    assert "is a placeholder" in CliRunner().invoke(app, ["migrate"]).output
    output = CliRunner().invoke(app, ["migrate", "--action", action]).output
    assert file.read_text() == text.format(expected) and "id-token" not in output
