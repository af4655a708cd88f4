import pytest

from handbell.auth.tokens import GivenToken
from handbell.forge.connect import connect
from handbell.forge.platforms import FORGEJO, GITEA
from handbell.runner.job import read_job


@pytest.mark.parametrize("name", ["Gitea", "Forgejo"])
def test_the_runner_tells_the_forge_and_each_workflow_keeps_an_identity(job, http, name):
    variables = {**job.environment, "GITEA_ACTIONS": "true", f"{name.upper()}_ACTIONS": "true"}
    del variables["GITHUB_WORKFLOW_REF"]
    review, triage = (read_job(variables | {"GITHUB_WORKFLOW": workflow}) for workflow in ("review", "triage"))
    assert (review.platform.name, review.graphql_url) == (name, "") and review.identity != triage.identity
    assert f"{job.server_url}/api/packages" in connect(http, review, GivenToken("token")).endpoints


@pytest.mark.parametrize("permission", ["contents: write", "issues: write", "pull-requests: write", "actions: read"])
def test_the_remedy_names_the_jobs_permission_on_gitea_and_not_on_forgejo(permission):
    assert f"`{permission}`" in GITEA.remedy(permission)
    assert "`permissions`" not in FORGEJO.remedy(permission)
