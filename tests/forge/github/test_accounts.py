import pytest

from handbell.domain.thread import Account
from handbell.forge.errors import Unauthorized


@pytest.mark.parametrize("role", ["admin", "maintain", "write", "triage", "read", "none"])
async def test_write_access_goes_by_role(forge, github, role):
    github.add_user("alice", role)
    assert await forge.can_write("alice") == (role in ("admin", "maintain", "write"))


@pytest.mark.parametrize("status", [403, 404])
async def test_what_github_will_not_tell_is_no_access(forge, github, status):
    github.fail(status=status)
    assert not await forge.can_write("maintainer")


async def test_a_dead_token_is_not_blamed_on_the_user(forge, github):
    github.expire()
    with pytest.raises(Unauthorized):
        await forge.can_write("maintainer")


async def test_rest_and_graphql_agree_on_a_bot(forge, github):
    bot = Account("github-actions[bot]", github.user("github-actions[bot]").id, is_bot=True)
    assert await forge.viewer() == await forge.find_account(bot.login) == bot
    assert await forge.find_account("Copilot") is None
