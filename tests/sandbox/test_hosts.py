import json

import pytest

from handbell.domain.policy import Hosts
from handbell.git.command import Git
from handbell.runner.processes import Processes
from handbell.sandbox.registries import committed_registries, job_registries, service_ports, to_read

PACKAGE = {"resolved": "https://A.test/a.tgz", "funding": {"url": "https://sponsor.test/"}}
POM = """<project><url>https://home.test</url>
<repositories>
  <repository><url>https://a.test/maven</url></repository>
</repositories>
<scm><url>https://source.test</url></scm></project>"""


@pytest.fixture
def hosts_in(git, job):
    async def hosts_in(name, text):
        for file, content in ((name, "\ufeff\n" + text), (".gitattributes", "* binary\n")):
            (job.workspace / file).parent.mkdir(parents=True, exist_ok=True)
            (job.workspace / file).write_bytes(content.replace("\n", "\r\n").encode())
        git("add", ".")
        git("commit", "-m", "Lock")
        (job.workspace / name).write_text(text.replace("a.test", "uncommitted.test"))
        return to_read(await committed_registries(Git(Processes(job.environment), job.workspace), "HEAD"))

    return hosts_in


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("package-lock.json", json.dumps({"packages": {"a": PACKAGE}})),
        ("web/app/yarn.lock", 'a@1:\n  version "1"\n  resolved "https://user:word@a.test/a.tgz#0f"\n'),
        ("yarn.lock", '"a@1":\n  resolution: "a@https://a.test/a.tgz"\n'),
        (
            "pnpm-lock.yaml",
            "  a@1:\n    resolution: {tarball: https://a.test/a.tgz}\n    deprecated: tarball: https://b.test\n",
        ),
        ("uv.lock", 'sdist = { url = "https://a.test/a.tar.gz" }\n'),
        (
            "poetry.lock",
            """description = 'url = "https://b.test"'\n[package.source]\nurl = "https://a.test/simple"\n""",
        ),
        ("Cargo.lock", 'source = "sparse+https://a.test/index/"\n'),
        (".cargo/config.toml", '[registries.own]\nindex = "sparse+https://a.test/"\n'),
        (".npmrc", "@acme:registry=https://a.test/\n# registry=https://old.test/\n"),
        (".yarnrc.yml", 'npmRegistryServer: "https://a.test"\n'),
        ("pyproject.toml", 'Homepage = "https://home.test"\n[[tool.poetry.source]]\nurl = "https://a.test/simple"\n'),
        ("dev-requirements.txt", "--extra-index-url https://a.test/simple\n# see https://blog.test\n"),
        ("tox.ini", "setenv =\n    PIP_INDEX_URL = https://a.test/simple\n"),
        ("Gemfile", 'source "https://a.test"\n'),
        ("pom.xml", POM),
        ("build.gradle", "repositories { maven { url 'https://a.test/m2' } }\n"),
        ("build.gradle.kts", 'maven { url = uri("https://a.test/m2") }\npom { url = "https://home.test" }\n'),
        ("gradle/wrapper/gradle-wrapper.properties", "distributionUrl=https\\://a.test/gradle.zip\n"),
        ("requirements/dev.txt", "--index-url https://a.test/simple  # not https://old.test\n"),
        ("requirements.txt", "-f https://a.test/wheels.html\n"),
        ("requirements.txt", "bolts @ https://a.test/bolts.whl\n"),
        (
            "pyproject.toml",
            '[project.urls]\nsource = "https://home.test"\n[tool.uv]\nextra-index-url = ["https://a.test"]',
        ),
        ("pyproject.toml", '[tool.news]\nurl = "https://home.test"\n[tool.uv]\nindex = [{url = "https://a.test"}]\n'),
        ("package.json", json.dumps({"homepage": "https://home.test", "dependencies": {"a": "https://a.test/a.tgz"}})),
        ("Gemfile", 'gem "bolts", source: "https://a.test"\n'),
        ("Gemfile.lock", "GEM\n  remote: https://a.test/\n"),
        (".bundle/config", 'BUNDLE_MIRROR__ALL: "https://a.test"\n'),
        (
            "pom.xml",
            "<nexus>https://a.test</nexus><repositories><url>${nexus}/m2</url><!-- https://old.test --></repositories>",
        ),
        (".mvn/settings.xml", "<mirrors><mirror><url>https://a.test/m2</url></mirror></mirrors>"),
        (
            "build.gradle",
            'maven { url = "https://a.test" }\n// maven { url "https://old.test" }\nlicense { url "https://b.test" }',
        ),
    ],
)
async def test_a_committed_file_names_its_registry(hosts_in, name, text):
    assert await hosts_in(name, text) == Hosts(readable=("a.test",))


@pytest.mark.parametrize(
    ("name", "address"),
    [
        ("notes.json", "https://a.test"),
        ("node_modules/bolts/package-lock.json", "https://a.test"),
        ("tests/fixtures/app/package-lock.json", "https://a.test"),
        ("package-lock.json", "http://192.0.2.1"),
        ("package-lock.json", "http://localhost:4873"),
    ],
)
async def test_what_opens_no_host(hosts_in, name, address):
    assert await hosts_in(name, json.dumps({"resolved": f"{address}/a.tgz"})) == Hosts()


def test_the_jobs_variables_name_registries_with_their_ports(tmp_path):
    variables = {
        "PIP_EXTRA_INDEX_URL": "https://a.test/simple https://user:word@b.test:8443/simple",
        "npm_config_registry": "http://localhost:4873",
        "GOPROXY": "https://go.test,direct",
        "DEPLOY_URL": "https://deploy.test",
    }
    found = to_read(
        url for url in job_registries(variables | {"HOME": str(tmp_path)}) if ".test" in url or "4873" in url
    )
    assert found == Hosts(readable=("a.test", "b.test:8443", "go.test"), ports=(4873,))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (".config/pip/pip.conf", "[global]\nproxy = http://proxy.test\nextra-index-url =\n    https://a.test/simple\n"),
        (".npmrc", "registry=https://a.test/\ninit-author-url=https://home.test\n; registry=https://old.test\n"),
        (".config/go/env", "GOPROXY=https://a.test,direct\n"),
        (".bundle/config", 'BUNDLE_MIRROR__ALL: "https://a.test"\n'),
        (
            ".m2/settings.xml",
            "<settings><!-- <url>https://old.test</url> --><mirrors><url>https://a.test/m2</url></mirrors></settings>",
        ),
        (".config/go/env", "GOSUMDB=sum.example https://a.test\n"),
        (".config/pnpm/rc", "registry=https://a.test\n"),
        (
            ".config/pypoetry/config.toml",
            '[repositories.own]\nurl = "https://upload.test"\n[pypi]\nurl = "https://a.test"',
        ),
        (".bunfig.toml", '[install]\nregistry = "https://a.test"\n'),
        (".gradle/init.gradle", 'allprojects { repositories { maven { url "https://a.test/m2" } } }'),
        ("moved/config", '[source.own]\nregistry = "sparse+https://a.test/"\n'),
    ],
)
def test_the_users_settings_name_a_mirror(tmp_path, name, text):
    for file, content in ((name, text), (".gitconfig", '[url "https://mirror.test/"]\n')):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(content)
    variables = {"HOME": str(tmp_path), "CARGO_HOME": str(tmp_path / "moved")}
    assert [host for host in to_read(job_registries(variables)).readable if host.endswith(".test")] == ["a.test"]


def test_the_ports_of_the_jobs_services():
    services = json.dumps({"db": {"id": "0f", "ports": {"5432": "32768"}}, "queue": {"ports": {}}})
    assert service_ports({"HANDBELL_SERVICES": services}) == Hosts(ports=(32768,))
    assert service_ports({"HANDBELL_SERVICES": "null"}) == Hosts()
