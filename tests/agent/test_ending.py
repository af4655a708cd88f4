from handbell.agent.ending import provider_error


def test_an_overflowing_context_is_not_blamed_on_the_accounts_credit():
    message = provider_error(400, "Prompt is too long").message
    assert "too long. Ask for less" in message and "credit" not in message
