"""The forges that handbell knows, and which of them runs this job."""

from collections.abc import Mapping

from handbell.domain.platform import Platform

GITHUB = Platform(name="GitHub", grant="Add `{permission}` to the job's `permissions`.")


def platform_of(environment: Mapping[str, str]) -> Platform:
    return GITHUB
