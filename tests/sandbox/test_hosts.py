import json

from handbell.domain.sandbox import Hosts
from handbell.sandbox.hosts import from_job, from_lock_files
from handbell.sandbox.processes import Processes
from handbell.workspace.git import Git
from handbell.workspace.lock_files import download_addresses

PACKAGE = {"resolved": "https://NPM.test/a.tgz", "funding": {"url": "https://sponsor.test/"}}
FILES = {
    "package-lock.json": json.dumps({"packages": {"a": PACKAGE, "b": {"resolved": "https://second.test/b.tgz"}}}),
    "web/app/yarn.lock": 'a@1:\n  version "1"\n  resolved "https://user:word@yarn.test:8443/a.tgz#0f"\n',
    "berry/yarn.lock": '"a@1":\n  resolution: "a@https://berry.test/a.tgz"\n',
    "pnpm-lock.yaml": "  a@1:\n    resolution: {tarball: https://pnpm.test/a.tgz}\n",
    "uv.lock": 'source = { registry = "https://index.test" }\nsdist = { url = "https://files.test/a.tar.gz" }\n',
    "Gemfile.lock": "GEM\n  remote: https://gems.test\n\nGEM\n  remote: http://localhost:9292/\n",
    "old/package-lock.json": '{"resolved": "http://192.0.2.1/a.tgz"}',
    "notes.json": '{"resolved": "https://elsewhere.test/"}',
    ".gitattributes": "*lock* binary\n",
}


async def test_a_commits_lock_files_name_the_hosts_to_read_from(git, job):
    for name, text in FILES.items():
        (job.workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (job.workspace / name).write_bytes(("\ufeff" + text.replace("\n", "\r\n")).encode())
    git("add", ".")
    git("commit", "-m", "Lock")
    (job.workspace / "uv.lock").write_text('url = "https://untrusted.test/"')
    repository = Git(Processes(job.environment), job.workspace)

    names = "berry files gems index.gems index npm pnpm second yarn"
    found = from_lock_files(await download_addresses(repository, "HEAD"))
    assert found == Hosts(readable=tuple(f"{name}.test" for name in names.split()))
    assert await download_addresses(repository, "HEAD~") == []


def test_the_jobs_indexes_and_service_ports():
    variables = {
        "PIP_EXTRA_INDEX_URL": "https://a.test/simple https://user:word@b.test/simple",
        "npm_config_registry": "http://localhost:4873",
        "GOPROXY": "https://go.test,direct",
        "DEPLOY_URL": "https://deploy.test",
        "HANDBELL_SERVICES": json.dumps({"db": {"id": "0f", "ports": {"5432": "32768"}}, "queue": {"ports": {}}}),
    }
    assert from_job(variables) == Hosts(readable=("a.test", "b.test", "go.test"), ports=(32768, 4873))
    assert from_job({"HANDBELL_SERVICES": "null"}) == Hosts()
