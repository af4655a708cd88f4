"""Fixtures for the tests against a real Gitea, which `make gitea` runs.

`repo` is a new public repository of an organisation. Of `people`, `owner` owns it, `writer` and `helper` are
collaborators, `member` may push through a team, `reader` is in a team that may only read code but manages issues, and
`stranger` is nobody. The secret PERSONAL_TOKEN is `helper`'s. `runner.next_task()` is the next job that Gitea starts.
"""

import itertools
import tempfile
from pathlib import Path

import pytest
from fakes import FakeModel
from gitea.repository import FILES, Repository
from gitea.runner import Runner
from gitea.server import Gitea

ORGANISATION = "acme"
TEAMS = {
    "member": {"repo.code": "write", "repo.issues": "write", "repo.pulls": "write"},
    "reader": {"repo.code": "read", "repo.issues": "write", "repo.pulls": "write"},
}
_numbers = itertools.count(1)


@pytest.fixture(scope="session")
def gitea():
    with tempfile.TemporaryDirectory(prefix="handbell-gitea-") as folder, Gitea(Path(folder)) as gitea:
        yield gitea


@pytest.fixture(scope="session")
def people(gitea):
    people = {login: gitea.add_person(login) for login in ("owner", "writer", "helper", "stranger", *TEAMS)}
    owner = people["owner"]
    owner("POST", "orgs", {"username": ORGANISATION})
    for login, units in TEAMS.items():
        wanted = {"name": f"{login}s", "units_map": units, "includes_all_repositories": True}
        owner("PUT", f"teams/{owner('POST', f'orgs/{ORGANISATION}/teams', wanted)['id']}/members/{login}")
    return people


def _new_repository(people, model):
    wanted = {"name": f"widgets-{next(_numbers)}", "auto_init": True, "default_branch": "main"}
    repo = Repository(people["owner"]("POST", f"orgs/{ORGANISATION}/repos", wanted)["full_name"], people)
    repo.commit(FILES)
    for login in ("writer", "helper"):
        repo("PUT", f"collaborators/{login}", {"permission": "write"})
    for name, value in {"ANTHROPIC_API_KEY": model.key, "PERSONAL_TOKEN": people["helper"].token}.items():
        repo("PUT", f"actions/secrets/{name}", {"data": value})
    return repo


@pytest.fixture
def repo(people, model):
    return _new_repository(people, model)


@pytest.fixture(scope="session")
def runner_home(tmp_path_factory):
    return tmp_path_factory.mktemp("runner")


@pytest.fixture
def runner(gitea, repo, runner_home, model):
    return Runner(gitea, repo.name, runner_home, model.variables)


@pytest.fixture(scope="class")
def shared(gitea, people, runner_home):
    """`repo`, `runner` and `model` for a class whose tests all look at the same runs."""
    with FakeModel() as model:
        repo = _new_repository(people, model)
        yield repo, Runner(gitea, repo.name, runner_home, model.variables), model
