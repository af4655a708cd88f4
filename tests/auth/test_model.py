from dataclasses import replace

import pytest

from handbell.auth.model import choose_model_access
from handbell.domain.errors import Problem
from handbell.domain.inputs import Inputs

FEDERATION = {"anthropic_federation_rule_id": "fdrl_1", "anthropic_organization_id": "org"}


@pytest.fixture
def choose(job, services):
    def choose(variables=(), settings=(), **inputs):
        own = replace(job, environment={**job.environment, **dict(variables)})
        return choose_model_access(replace(services, job=own), Inputs(**inputs), dict(settings))

    return choose


def test_an_input_wins_over_settings_and_those_over_the_job_and_all_are_secret(choose, secrets):
    variables, settings = {"ANTHROPIC_API_KEY": "of-the-job\r\n"}, {"env": {"ANTHROPIC_API_KEY": "of-settings"}}
    assert choose(variables).headers == {"x-api-key": "of-the-job"}
    assert choose(variables, settings).headers == {"x-api-key": "of-settings"}
    access = choose(variables, settings, anthropic_api_key="of-the-input", claude_code_oauth_token="unused-oauth")
    assert access.headers == {"x-api-key": "of-the-input"}
    assert secrets.credentials == {"of-the-job", "of-settings", "of-the-input", "unused-oauth"}
    assert "of-the" not in repr(access)


def test_of_a_gateways_headers_only_those_that_look_secret_are_masked(choose, secrets):
    headers = "X-Team: widgets-team\r\n\r\n cf-aig-authorization : Bearer gateway-secret \r\n"
    variables = {"ANTHROPIC_CUSTOM_HEADERS": headers, "ANTHROPIC_BASE_URL": "https://gateway.example.com/v/"}
    access = choose(variables, anthropic_api_key="made-up-key")
    assert secrets.credentials == {"made-up-key", "gateway-secret"}
    assert (access.base_url, access.headers["x-team"]) == ("https://gateway.example.com/v", "widgets-team")
    assert access.description == "gateway.example.com with an API key"


@pytest.mark.parametrize(
    ("variables", "inputs", "named"),
    [
        ({"ANTHROPIC_API_KEY": " "}, {}, ["anthropic_api_key", "claude_code_oauth_token"]),
        ({}, {"use_bedrock": True, "use_vertex": True}, ["Only one", "AWS_REGION", "VERTEX_PROJECT_ID", "ML_REGION"]),
        ({"CLAUDE_CODE_USE_FOUNDRY": "True"}, {}, ["ANTHROPIC_FOUNDRY_RESOURCE"]),
        ({}, {"anthropic_federation_rule_id": "fdrl_1"}, ["anthropic_organization_id"]),
        ({"ACTIONS_ID_TOKEN_REQUEST_URL": ""}, FEDERATION | {"bypass_relay": ("model",)}, ["id-token", "bypass_relay"]),
        (
            {"ANTHROPIC_BASE_URL": "gateway.example.com", "ANTHROPIC_CUSTOM_HEADERS": "hunter2"},
            {"claude_code_oauth_token": "hunter2\nwrapped"},
            ["ANTHROPIC_BASE_URL", "ANTHROPIC_CUSTOM_HEADERS", "line break"],
        ),
    ],
)
def test_all_faults_are_named_at_once_without_their_values(choose, variables, inputs, named):
    with pytest.raises(Problem) as raised:
        choose(variables, **inputs)
    assert [name for name in [*named, "hunter2"] if name in str(raised.value)] == named


def test_a_key_wins_over_federation_with_a_warning(choose, log):
    assert choose(anthropic_api_key="made-up-key", **FEDERATION).federation is None
    assert "federation is not used" in log.warnings[0]


def test_a_clouds_credentials_are_masked_and_stay_with_claude_code(choose, secrets):
    variables = {"AWS_REGION": "eu-west-1", "AWS_SECRET_ACCESS_KEY": "made-up-aws", "ANTHROPIC_API_KEY": "unused-key"}
    access = choose(variables, use_bedrock=True)
    assert access.needs == ("AWS_REGION", "AWS_SECRET_ACCESS_KEY")
    assert secrets.credentials == {"made-up-aws", "unused-key"}
