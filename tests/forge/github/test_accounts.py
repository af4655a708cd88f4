import pytest

from handbell.domain.thread import Account
from handbell.forge.accounts import can_write, find_account
from handbell.forge.errors import Unauthorized


@pytest.mark.parametrize("role", ["admin", "maintain", "write", "triage", "read", "none"])
async def test_write_access_goes_by_role(client, github, role):
    github.add_user("alice", role)
    assert await can_write(client, "alice") == (role in ("admin", "maintain", "write"))


@pytest.mark.parametrize("status", [403, 404])
async def test_what_github_will_not_tell_is_no_access(client, github, status):
    github.fail(status=status)
    assert not await can_write(client, "maintainer")


async def test_a_dead_token_is_not_blamed_on_the_user(client, github):
    github.expire()
    with pytest.raises(Unauthorized):
        await can_write(client, "maintainer")


async def test_rest_and_graphql_agree_on_a_bot(client, github):
    bot = Account("github-actions[bot]", github.user("github-actions[bot]").id, is_bot=True)
    assert await client.viewer() == await find_account(client, bot.login) == bot
    assert await find_account(client, "Copilot") is None
