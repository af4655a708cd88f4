import pytest

from handbell.checkout.survey import named_programs


@pytest.mark.parametrize(
    ("markdown", "programs"),
    [
        ("Run the tests with `pytest test`, and lint with `flake8`.", ["pytest", "flake8"]),
        ("```sh\r\ncd web\r\n# build it\r\npnpm build\r\nmake\r\n```\r\n", ["pnpm", "make"]),
        ("```\n$ cargo test\nrunning 3 tests\n```", ["cargo"]),
        ("`parse` returns `None`, so `x = parse()` is in `src/a.py`.", []),
        ("Always `import x` first. Use `snake` names, with `self` first, and `def f()`.", []),
        (
            "```sh\npython - <<EOF\nimport os\nEOF\nFOO=1 frob . && sphinx-build docs\n```",
            ["python", "frob", "sphinx-build"],
        ),
        ("```\nnox -s tests\nall passed\n```\nLint: `ruff`. Run `frob all`.", ["nox", "ruff", "frob"]),
        ("```python\nimport os\n```", []),
    ],
)
def test_programs_are_told_from_other_code(markdown, programs):
    assert list(named_programs(markdown)) == programs
