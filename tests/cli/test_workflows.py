import pytest

from handbell.cli.workflows import read_steps
from handbell.cli.yaml_nodes import Value, WorkflowError

WORKFLOW = """\
on:
  issues: {types: opened}
  push:
permissions: read-all
env: {A: workflow, B: workflow}
jobs:
  first:
    env: {B: job}
    steps:
      - uses: actions/checkout@v6
      - uses: acme/handbell@v0
        with: &shared
          Track_Progress: True
          trigger_phrase: no
          base_branch: ~
          prompt: |
            one
            two
  second:
    permissions: {issues: write}
    steps:
      - {uses: anthropics/claude-code-base-action@v1, with: *shared}
  called:
    uses: ./.github/workflows/other.yml
"""


@pytest.fixture
def read(tmp_path):
    def read(content):
        (tmp_path / "w.yml").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_steps(tmp_path / "w.yml", tmp_path)

    return read


def test_a_step_knows_its_job_line_and_events(read):
    first, _ = read(WORKFLOW)
    assert (first.job, first.line, first.events) == ("first", 11, {"issues": ("opened",), "push": ()})


def test_inputs_are_the_texts_that_github_would_pass(read):
    assert read(WORKFLOW)[0].inputs == {
        "track_progress": Value("true", 13),
        "trigger_phrase": Value("no", 14),
        "base_branch": Value("", 15),
        "prompt": Value("one\ntwo\n", 16, is_block=True),
    }


def test_a_part_of_a_block_has_a_line_of_its_own(read):
    assert read(WORKFLOW)[0].inputs["prompt"].line_of("two") == 18


def test_a_step_has_the_variables_of_its_workflow_and_its_job(read):
    assert read(WORKFLOW)[0].with_env({}) == {"env": {"A": "workflow", "B": "job"}}


def test_an_alias_gives_the_inputs_of_its_anchor(read):
    first, second = read(WORKFLOW)
    assert (second.action, second.is_base, second.inputs) == ("reference", True, first.inputs)


def test_a_jobs_permissions_replace_the_workflows(read):
    first, second = read(WORKFLOW)
    assert first.permission("contents") == "read"
    assert (second.permission("issues"), second.permission("contents")) == ("write", "none")


def test_a_checkout_counts_only_in_its_own_job(read):
    assert [len(step.checkouts) for step in read(WORKFLOW)] == [1, 0]


def test_a_file_saved_on_windows_reads_the_same(read):
    def facts(text):
        return [(step.line, step.uses, step.events, step.permissions, step.env, step.inputs) for step in read(text)]

    assert facts("\ufeff" + WORKFLOW.replace("\n", "\r\n")) == facts(WORKFLOW)


@pytest.mark.parametrize(
    ("uses", "found"),
    [
        ("Acme/Handbell/base-action@0a1b", [("handbell", True)]),
        ("./vendor/bell", [("handbell", False)]),
        ("anthropics/claude-code-action@v1", [("reference", False)]),
        ("acme/handbell-extras@v1", []),
        ("./other", []),
    ],
)
def test_which_steps_count(read, tmp_path, uses, found):
    (tmp_path / "vendor/bell").mkdir(parents=True)
    (tmp_path / "vendor/bell/action.yml").write_text("name: handbell\n")
    steps = read(f"on: push\njobs: {{j: {{steps: [{{uses: '{uses}'}}]}}}}")
    assert [(step.action, step.is_base) for step in steps] == found


@pytest.mark.parametrize(
    ("content", "line", "fault"),
    [
        ("on: push\njobs: a: b\n", 2, "not valid YAML"),
        ("on: push\non: issues\n", 2, "given twice"),
        (WORKFLOW.replace("trigger_phrase: no", "plugins: [a, b]"), 14, "only text"),
        (WORKFLOW.replace("uses: actions", "uses:\xa0actions"), 10, "step is text"),
        (WORKFLOW.encode("utf-16"), 1, "UTF-8"),
    ],
)
def test_what_github_would_refuse_is_refused_with_its_line(read, content, line, fault):
    with pytest.raises(WorkflowError, match=fault) as caught:
        read(content)
    assert caught.value.diagnostic.line == line
