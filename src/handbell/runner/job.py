"""Reads the runner's variables into a `Job`."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

from handbell.domain.job import Job
from handbell.forge.platforms import platform_of


def read_job(environment: Mapping[str, str]) -> Job:
    # Without its ref, so that a workflow keeps its identity from one pull request event to the next.
    workflow = environment.get("GITHUB_WORKFLOW_REF", "").partition("@")[0] or environment.get("GITHUB_WORKFLOW", "")
    identity = "\n".join((workflow, environment.get("GITHUB_JOB", ""), environment.get("HANDBELL_MATRIX", "")))
    platform = platform_of(environment)
    return Job(
        platform=platform,
        repository=environment["GITHUB_REPOSITORY"],
        server_url=environment["GITHUB_SERVER_URL"].rstrip("/"),
        api_url=environment["GITHUB_API_URL"].rstrip("/"),
        graphql_url="" if "graphql" in platform.lacks else environment["GITHUB_GRAPHQL_URL"],
        event_name=environment["GITHUB_EVENT_NAME"],
        event_path=Path(environment["GITHUB_EVENT_PATH"]),
        actor=environment["GITHUB_ACTOR"],
        run_id=environment["GITHUB_RUN_ID"],
        identity=hashlib.sha256(identity.encode()).hexdigest()[:16],
        workspace=Path(environment["GITHUB_WORKSPACE"]).resolve(),
        temp=Path(environment["RUNNER_TEMP"]),
        folder=Path(environment["HANDBELL_FOLDER"]),
        token=environment.get("HANDBELL_JOB_TOKEN", ""),
        environment=dict(environment),
    )
