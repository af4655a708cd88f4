"""What a command in the sandbox finds of the network, in whole runs with stand-ins for the registries."""

import os
import shutil
import socket
import subprocess
import threading
from functools import partial

import pytest
from starlette.responses import HTMLResponse, JSONResponse, PlainTextResponse, RedirectResponse

from handbell.rehearsal import events
from handbell.rehearsal.script import bash

pytestmark = pytest.mark.needs_sandbox

PAGES = {
    "npm.test/pip/": JSONResponse({"readme": "<a href='https://planted.test/a.whl'>"}),  # anyone's package
    "npm.test/semver": JSONResponse({"homepage": "https://home.test", "dist": {"tarball": "https://tar.test/a.tgz"}}),
    "pip.test/simple/pip/": HTMLResponse(
        '<a href="https://wheels.test/a.whl#0f"></a><a href="https://home.test/"></a>'
    ),
    "wheels.test/a.whl": RedirectResponse("https://storage.test/a.whl"),
    "cargo.test/config.json": JSONResponse({"dl": "https://crates.test/{crate}", "api": "https://home.test"}),
    "private.test/simple/": HTMLResponse('<a href="/simple/bolts/">bolts</a>'),
    "private.test/simple/bolts/": HTMLResponse('<a href="https://own-wheels.test/bolts.whl"></a>'),
    "go.test/rsc.io/quote/@v/v1.5.2.zip": RedirectResponse("https://zips.test/quote.zip"),
    "proxy.golang.org/large.zip": RedirectResponse("https://storage.googleapis.com/proxy-golang-org-prod/large.zip"),
}
READABLE = [f"{name}.test" for name in ("npm", "tar", "pip", "wheels", "storage", "cargo", "crates")]
READABLE += ["own-wheels.test", "zips.test", "registry.yarnpkg.com"]
JAVA = """class Get { public static void main(String[] urls) throws Exception {
    java.net.URI.create(urls[0]).toURL().openStream().transferTo(System.out); }}"""
# Its answer follows a file of the workspace and one of the home folder, as a real manager's does.
NPM = '#!/bin/sh\necho https://npm.test/; cat "$GITHUB_WORKSPACE/.npmrc" ~/.npmrc\n'


@pytest.fixture
def sites(model):
    async def site(host, scope, receive, send):
        other = PlainTextResponse(f"{scope['method']} {host}", 404 if host == "private.test" else 200)
        await PAGES.get(host + scope["path"], other)(scope, receive, send)

    hosts = (
        *READABLE,
        "private.test",
        "go.test",
        "home.test",
        "planted.test",
        "proxy.golang.org",
        "storage.googleapis.com",
    )
    return {"api.anthropic.com": model.app} | {host: partial(site, host) for host in hosts}


@pytest.fixture
def run(runner, github, model, internet):
    """Runs each command as one call of the agent's, and returns what each printed."""

    def run(*commands, env=None, **inputs):
        model.script(*map(bash, commands))
        plain = {"http_proxy": internet.url, "no_proxy": "127.0.0.1"}  # for a mirror that this machine's settings name
        runner.job(events.mention(github, "@claude test it"), env=plain | (env or {})).run(**inputs)
        return [result.text for result in model.results]

    return run


def test_registries_are_found_by_asking_and_the_agent_cannot_add_one(run, github, tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/npm").write_text(NPM)
    (tmp_path / "bin/npm").chmod(0o755)
    github.commit({"Cargo.lock": 'source = "sparse+https://cargo.test/"\n'})
    _, read, go, refused, upload = run(
        "echo registry=https://planted.test/ | tee .npmrc ~/.npmrc",
        "; ".join(f"curl -sSw '\\n' https://{host}/" for host in READABLE),
        "curl -sS https://proxy.golang.org/large.zip",
        "for host in planted.test home.test storage.googleapis.com; do curl -s https://$host/; done; echo none",
        "curl -sS -T app.py https://tar.test/",
        env={
            "PATH": f"{tmp_path}/bin:/usr/bin:/bin",
            "PIP_INDEX_URL": "https://pip.test/simple",
            "UV_INDEX": "https://private.test/simple",
            "GOPROXY": "https://go.test",
        },
    )
    assert read.splitlines() == [f"GET {host}" for host in READABLE]
    assert go == "GET storage.googleapis.com"
    assert refused.startswith("none") and "may only be read" in upload


@pytest.mark.sweep
def test_a_download_host_on_another_port_is_served(run, monkeypatch):
    monkeypatch.setitem(PAGES, "pip.test/pip/", HTMLResponse('<a href="http://wheels.test:8082/b.whl"></a>'))
    [said] = run("curl -sS -d x http://wheels.test:8082/", env={"PIP_INDEX_URL": "https://pip.test/"})
    assert "may only be read" in said


def test_commands_see_no_variable_that_would_change_a_test(run):
    [found] = run(
        "env | grep -E '^(\\w*_(PROXY|proxy)|GIT_CONFIG_COUNT|JAVA_TOOL_OPTIONS|ANTHROPIC_\\w+)=' || echo none"
    )
    assert found == "none"


@pytest.mark.sweep
@pytest.mark.skipif(not shutil.which("javac"), reason="no JDK is installed")
def test_java_trusts_the_relay_and_says_nothing_of_it(run, github):
    github.commit({"Get.java": JAVA})
    assert run("java Get.java https://pip.test/ 2>&1", env={"PIP_INDEX_URL": "https://pip.test/"}) == ["GET pip.test"]


@pytest.mark.sweep
def test_a_listed_port_of_a_listed_address_carries_any_protocol(run):
    with socket.create_server(("127.0.0.2", 0)) as server:

        def greet():
            with server.accept()[0] as client:
                client.sendall(b"220 ready\n")

        threading.Thread(target=greet, daemon=True).start()
        port = server.getsockname()[1]
        assert run(f"head -1 </dev/tcp/127.0.0.2/{port}", allowed_hosts=f"127.0.0.2:{port}") == ["220 ready"]


@pytest.mark.sweep
@pytest.mark.skipif(not shutil.which("pnpm"), reason="pnpm is not installed")
def test_pnpm_keeps_what_an_earlier_step_installed(runner, github, model):
    manifest = {"package.json": '{"dependencies": {"bolts": "file:bolts"}}', ".gitignore": "node_modules\n"}
    github.commit({**manifest, "bolts/package.json": '{"name": "bolts", "version": "1.0.0"}'})
    env = {"PATH": os.environ["PATH"]}
    job = runner.job(events.mention(github, "@claude test it"), env=env)
    earlier_step = "pnpm install --offline && touch node_modules/built"
    subprocess.run(earlier_step, shell=True, cwd=job.workspace, env=env | {"HOME": str(job.home)}, check=True)
    model.script(bash("CI=true pnpm install --offline >&2; ls -A . node_modules"))
    job.run()
    assert "built" in model.results[0].text.split() and ".pnpm-store" not in model.results[0].text
