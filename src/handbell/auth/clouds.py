"""The cloud providers that serve the model, and the variables that each one reads."""

from collections.abc import Mapping
from dataclasses import dataclass

from handbell.domain.inputs import Inputs


@dataclass(frozen=True)
class Cloud:
    name: str
    input: str
    switch: str
    required: tuple[tuple[str, ...], ...]  # one variable of each group
    addresses: tuple[str, ...]  # the variables that decide where requests go
    prefixes: tuple[str, ...]  # of the variables that its SDK reads

    def is_chosen(self, inputs: Inputs, variables: Mapping[str, object]) -> bool:
        return getattr(inputs, self.input) or str(variables.get(self.switch)).lower() in ("1", "true", "yes", "on")

    def missing(self, variables: Mapping[str, str]) -> list[str]:
        return [
            f"{self.name} needs the variable {' or '.join(f'`{name}`' for name in group)}."
            for group in self.required
            if not any(name in variables for name in group)
        ]


CLOUDS = (
    Cloud(
        "Amazon Bedrock",
        "use_bedrock",
        "CLAUDE_CODE_USE_BEDROCK",
        required=(("AWS_REGION", "AWS_DEFAULT_REGION", "AWS_PROFILE", "ANTHROPIC_BEDROCK_BASE_URL"),),
        addresses=(
            *("ANTHROPIC_BEDROCK_BASE_URL", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_REGION"),
            *("CLAUDE_CODE_USE_MANTLE", "ANTHROPIC_BEDROCK_MANTLE_BASE_URL"),
        ),
        prefixes=("AWS_", "ANTHROPIC_BEDROCK_", "CLAUDE_CODE_SKIP_BEDROCK_", "CLAUDE_CODE_SKIP_MANTLE_"),
    ),
    Cloud(
        "Google Vertex AI",
        "use_vertex",
        "CLAUDE_CODE_USE_VERTEX",
        required=(
            ("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT", "GCLOUD_PROJECT", "GOOGLE_APPLICATION_CREDENTIALS"),
            ("CLOUD_ML_REGION", "ANTHROPIC_VERTEX_BASE_URL"),
        ),
        addresses=("ANTHROPIC_VERTEX_BASE_URL", "CLOUD_ML_REGION"),
        prefixes=("GOOGLE_", "GCLOUD_", "CLOUDSDK_", "ANTHROPIC_VERTEX_", "CLAUDE_CODE_SKIP_VERTEX_"),
    ),
    Cloud(
        "Microsoft Foundry",
        "use_foundry",
        "CLAUDE_CODE_USE_FOUNDRY",
        required=(("ANTHROPIC_FOUNDRY_RESOURCE", "ANTHROPIC_FOUNDRY_BASE_URL"),),
        addresses=("ANTHROPIC_FOUNDRY_RESOURCE", "ANTHROPIC_FOUNDRY_BASE_URL"),
        prefixes=("AZURE_", "ANTHROPIC_FOUNDRY_", "CLAUDE_CODE_SKIP_FOUNDRY_"),
    ),
)
