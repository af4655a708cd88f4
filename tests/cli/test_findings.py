"""The code names a finding, and findings.yml has its wording. Nothing else checks that the two agree."""

import ast
from pathlib import Path

import yaml
from jinja2 import meta

from handbell import cli
from handbell.text.templating import environment

FOLDER = Path(cli.__file__).parent
FINDINGS = yaml.safe_load((FOLDER / "templates/findings.yml").read_bytes())
NODES = [node for file in FOLDER.rglob("*.py") for node in ast.walk(ast.parse(file.read_bytes()))]


def test_each_finding_is_given_the_values_that_its_wording_needs():
    makers = ("finding", "refusal", "Undecidable", "WorkflowError")
    calls = [node for node in NODES if isinstance(node, ast.Call) and ast.unparse(node.func) in makers]
    named = [(call.args[-1].value, call) for call in calls if isinstance(call.args[-1], ast.Constant)]
    assert named
    for name, call in named:
        needed = meta.find_undeclared_variables(environment().parse(" ".join(FINDINGS[name].values())))
        assert needed == {keyword.arg for keyword in call.keywords}, name


def test_each_finding_is_used():
    words = {node.value for node in NODES if isinstance(node, ast.Constant)}
    assert FINDINGS.keys() - words == {"no_bun", "no_claude"}  # these are named after the program
