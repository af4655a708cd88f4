"""No build tool carries the change into the run without it, or the old code into the next run. The tools are real."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from checking import Checking
from working import working

IGNORED = {".gitignore": "__pycache__\n*.o\ncheck\ntarget\nCargo.lock\ndist\n*.tsbuildinfo\n"}
RUST_HOME = {"RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))}


@dataclass
class Project:
    command: str
    files: dict
    source: str  # the file whose `a - b` the fix turns into `a + b`, which keeps its size
    test: tuple


PYTHON = Project(
    "python3 test.py",
    {"calc.py": "add = lambda a, b: a - b\n"},
    "calc.py",
    ("test.py", "import calc\nassert calc.add(2, 2) == 4\n"),
)
MAKE = Project(
    "make -s check && ./check",
    {"Makefile": "check: check.o calc.o\n", "calc.c": "int add(int a, int b) { return a - b; }\n"},
    "calc.c",
    ("check.c", "int add(int, int);\nint main(void) { return add(2, 2) != 4; }\n"),
)
CARGO = Project(
    "cargo test --offline -q --tests",
    {
        "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
        "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 { a - b }\n",
    },
    "src/lib.rs",
    ("tests/sum.rs", "#[test]\nfn adds() { assert_eq!(calc::add(2, 2), 4); }\n"),
)
TYPESCRIPT = Project(
    "tsc --build && node test.js",
    {
        "tsconfig.json": '{"compilerOptions": {"incremental": true, "rootDir": "src", "outDir": "dist"}}',
        "src/calc.ts": "export const add = (a: number, b: number) => a - b;\n",
    },
    "src/calc.ts",
    ("test.js", "require('assert').equal(require('./dist/calc').add(2, 2), 4);\n"),
)
GO = Project(
    "go test ./...",
    {"go.mod": "module calc\n\ngo 1.20\n", "calc.go": "package calc\n\nfunc add(a, b int) int { return a - b }\n"},
    "calc.go",
    ("calc_test.go", 'package calc\nimport "testing"\nfunc TestAdd(t *testing.T) { if add(2, 2) != 4 { t.Fail() } }'),
)


def needs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {' and '.join(programs)}")


@pytest.mark.parametrize(
    "project",
    [
        pytest.param(PYTHON, id="python"),
        pytest.param(MAKE, id="make", marks=needs("make", "cc")),
        pytest.param(CARGO, id="cargo", marks=[needs("cargo"), pytest.mark.sweep]),
        pytest.param(GO, id="go", marks=[needs("go"), pytest.mark.sweep]),
        pytest.param(TYPESCRIPT, id="typescript", marks=[needs("tsc", "node"), pytest.mark.sweep]),
    ],
)
async def test_each_run_builds_its_own_files(github, tmp_path, project):
    github.commit(IGNORED | project.files, "A project")
    async with working(github, tmp_path) as work:
        checking, buggy = Checking(work, env=RUST_HOME), project.files[project.source]
        work.write(*project.test)
        assert await checking.passes(project.command) == (False, None)
        work.write(project.source, buggy.replace("a - b", "a + b"))
        assert await checking.passes(project.command, project.test[0]) == (True, False)
        assert await checking.passes(project.command) == (True, None)
        work.write(project.source, buggy)
        assert await checking.passes(project.command) == (False, None)


@pytest.mark.parametrize(
    "build",
    [
        "mkdir -p dist; for f in src/*.ts; do echo > dist/$(basename $f .ts).js; done",
        pytest.param("tsc --build", marks=[needs("tsc"), pytest.mark.sweep]),
    ],
)
async def test_what_was_built_from_a_file_is_absent_wherever_that_file_is(github, tmp_path, build):
    github.commit(IGNORED | TYPESCRIPT.files | {"src/old.ts": "export {};\n"}, "A project")
    async with working(github, tmp_path) as work:
        await work.run("mv src/old.ts src/new.ts; touch test.js")
        assert await Checking(work).passes(f"{build}; test -f dist/new.js", "test.js") == (True, False)
        assert sorted(file.name for file in (work.root / "dist").iterdir()) == ["calc.js", "new.js"]


async def test_installed_packages_stay_whatever_their_files_are_called(github, tmp_path):
    github.commit({".gitignore": "node_modules\n"}, "Ignore")
    async with working(github, tmp_path) as work:
        await work.run("mkdir -p node_modules/a; touch index.ts test.js node_modules/a/index.js")
        assert await Checking(work).passes("test -f node_modules/a/index.js", "test.js") == (True, True)


async def test_a_tool_stays_that_is_named_like_its_new_settings_file(github, tmp_path):
    github.commit({".gitignore": ".venv\n"}, "Ignore")
    async with working(github, tmp_path) as work:
        await work.run("mkdir -p .venv/bin; touch pytest.ini test.py .venv/bin/pytest")
        assert await Checking(work).passes("test -f .venv/bin/pytest", "test.py") == (True, True)


async def test_after_a_proof_the_build_is_that_of_the_change(github, tmp_path):
    github.commit(IGNORED, "Ignore")
    async with working(github, tmp_path) as work:
        await work.run("echo fixed > app.py; touch test.py")
        assert await Checking(work).passes("cp app.py dist; grep fixed dist", "test.py") == (True, False)
        assert (work.root / "dist").read_text() == "fixed\n"


async def test_a_cache_is_no_reason_for_a_third_run(github, tmp_path):
    github.commit(IGNORED, "Ignore")
    async with working(github, tmp_path) as work:
        await work.run("echo fixed > app.py; touch test.py; mkdir __pycache__")
        await Checking(work).call("echo run >> __pycache__/runs", "test.py")
        assert (work.root / "__pycache__/runs").read_text() == "run\n" * 2
