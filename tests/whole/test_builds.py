"""Real builds in the shell that a mention gets. `make builds` also runs the slow ones."""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from handbell.rehearsal import events
from handbell.rehearsal.script import call

pytestmark = pytest.mark.needs_sandbox

ROOT = Path(__file__).parents[2]
PROJECTS = {
    "c/Makefile": "test: add\n\t./add\nadd: add.c\n",
    "c/add.c": '#include <stdio.h>\nint main(void) { printf("C says %d\\n", 2 + 2); }\n',
    "python/test_add.py": """
import multiprocessing, os, pty, unittest
class Add(unittest.TestCase):
    def test_in_other_processes(self):
        with multiprocessing.Pool(2) as pool:
            self.assertEqual(pool.map(sum, [(2, 2)]), [4])
    def test_with_a_terminal(self):
        self.assertTrue(os.isatty(pty.openpty()[1]))
""",
    "node/add.test.js": 'require("node:test")("adds", () => require("node:assert").equal(2 + 2, 4));\n',
    "node/server.js": 'require("node:http").createServer((_, answer) => answer.end("Served")).listen(3000);\n',
}


@pytest.fixture
def run(runner, github, model):
    """Runs each command as one call of the agent's, and returns what each printed."""

    def run(*commands, env=None):
        model.script(*(call("Bash", command=command, timeout=280_000) for command in commands))
        path = {"PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])}
        runner.job(events.mention(github, "@claude test it"), env=path | (env or {})).start().wait(280)
        assert [result.text for result in model.results if result.is_error] == []
        return [result.text for result in model.results]

    return run


@pytest.mark.needs_compilers
def test_c_python_node_and_a_server_that_outlives_its_command(run, github):
    github.commit(PROJECTS)
    c, python, node, _, page = run(
        "make -C c",
        "python -m venv --without-pip ~/venv && ~/venv/bin/python -m unittest discover python",
        "node --test node/add.test.js",
        "node node/server.js >/dev/null 2>&1 &",
        "until curl -s localhost:3000; do sleep 0.1; done",
    )
    assert "C says 4" in c and "Ran 2 tests" in python and "pass 1" in node and page == "Served"


@pytest.mark.sweep
def test_pip_and_npm_install_from_the_indexes_that_the_job_names(run, github, tmp_path):
    port = free_port()
    url, make = f"http://localhost:{port}", {"cwd": tmp_path, "check": True, "capture_output": True}
    files = {
        "package/package.json": json.dumps({"name": "bolts", "version": "1.0.0"}),
        "package/index.js": "console.log('Bolts')",
        "bolts": json.dumps(
            {"versions": {"1.0.0": {"name": "bolts", "version": "1.0.0", "dist": {"tarball": f"{url}/bolts.tgz"}}}}
        ),
        "nuts.py": "print('Nuts')",
        "nuts-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: nuts\nVersion: 1\n",
        "nuts-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "nuts-1.dist-info/RECORD": "",
        "simple/nuts/index.html": '<a href="/nuts-1-py3-none-any.whl">nuts-1-py3-none-any.whl</a>',
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    subprocess.run(["tar", "czf", "bolts.tgz", "package"], **make)
    wheel = ["nuts-1-py3-none-any.whl", "nuts.py", "nuts-1.dist-info"]
    subprocess.run([sys.executable, "-m", "zipfile", "-c", *wheel], **make)
    github.commit({"package.json": json.dumps({"dependencies": {"bolts": "1.0.0"}})})

    with subprocess.Popen([sys.executable, "-m", "http.server", "-b", "127.0.0.1", str(port)], cwd=tmp_path) as index:
        try:
            python, node = run(
                "python -m venv .venv && .venv/bin/pip -q install nuts && .venv/bin/python -m nuts",
                "npm install --no-audit && node -r bolts -e ''",
                env={"PIP_INDEX_URL": f"{url}/simple", "NPM_CONFIG_REGISTRY": url},
            )
        finally:
            index.kill()
    assert "Nuts" in python and "Bolts" in node


@pytest.mark.sweep
def test_a_database_on_a_service_port(run):
    programs = next(Path("/usr/lib/postgresql").glob("*/bin"), None) or pytest.skip("PostgreSQL is not installed")
    port, user = free_port(), "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as data:
        shutil.chown(data, user or os.getuid())

        def postgres(program, *arguments):
            subprocess.run([programs / program, "-D", data, *arguments], user=user, cwd=data, check=True)

        postgres("initdb", "-U", "app", "--no-sync")
        postgres("pg_ctl", "start", "-o", f"-p {port} -k ''")
        try:
            [answer] = run(
                f"psql -h localhost -p {port} -U app postgres -Atc 'select sum(n) from generate_series(1, 100) n'",
                env={"HANDBELL_SERVICES": json.dumps({"db": {"ports": {"5432": str(port)}}})},
            )
        finally:
            postgres("pg_ctl", "stop", "-m", "immediate")
    assert answer == "5050"


@pytest.mark.sweep
def test_this_projects_own_unit_tests(run, github):
    names = subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()
    github.commit({name: (ROOT / name).read_bytes() for name in names})
    packages = " ".join(f"tests/{name}" for name in ("events", "policy", "prompt", "relay", "runner", "workspace"))
    [report] = run(f"python -m pytest -q {packages} | tail -30")
    assert " passed" in report and "failed" not in report and "error" not in report, report


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
