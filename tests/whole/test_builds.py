"""Compilers, servers and services in the shell that a mention gets. `make builds` tries real projects."""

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


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
