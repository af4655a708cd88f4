"""The run's git settings reach the checkout, and leave a test's own repository alone."""

import pytest

AUTHOR = "commit a; git log -1 --format='%an %cn'"
FIXTURE = "git init -q {folder}; cd {folder}; git remote add origin git@127.0.0.1:acme/other.git"


@pytest.mark.parametrize("folder", ["../fixture", "tmp/fixture"])
async def test_a_tests_own_repository_has_its_own_author(tagged, folder):
    script = f"{FIXTURE.format(folder=folder)}; git config user.name Fixture; git config user.email f@example.com"
    assert await tagged.sh(f"{script}; {AUTHOR}") == "Fixture Fixture\n"


async def test_a_repository_that_a_test_makes_in_the_workspace_has_no_author(tagged):
    assert await tagged.sh("git init -q fixture; git -C fixture config user.name || echo none") == "none\n"


async def test_a_tests_own_repository_has_no_author_and_keeps_its_remote(tagged):
    script = f"{FIXTURE.format(folder='../fixture')}; git config user.name || git remote get-url origin"
    assert await tagged.sh(script) == "git@127.0.0.1:acme/other.git\n"


async def test_the_checkout_has_the_runs_author_whatever_an_earlier_step_set(tagged):
    assert await tagged.sh(f"git config user.name Earlier; {AUTHOR}") == "agent agent\n"


async def test_a_clone_from_the_forge_has_the_runs_author(tagged, job):
    assert await tagged.sh(f"git clone -q {job.repository_url} ../other; cd ../other; {AUTHOR}") == "agent agent\n"


async def test_the_systems_own_settings_still_hold(start, tmp_path):
    (tmp_path / "system").write_text("[core]\n\tabbrev = 9\n")
    variables = {
        "GIT_CONFIG_SYSTEM": str(tmp_path / "system"),
        "GIT_CONFIG_NOSYSTEM": "",
        "ANTHROPIC_API_KEY": "made-up",
    }
    assert await (await start(variables=variables)).sh("git config core.abbrev") == "9\n"


async def test_node_is_given_nothing_to_warn_of(tagged):
    assert "NODE_USE_ENV_PROXY" not in tagged.env
