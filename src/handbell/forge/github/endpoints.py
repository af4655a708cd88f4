"""Where GitHub's services are: on hosts of their own in the cloud, and mostly under paths on Enterprise Server."""

from handbell.domain.job import Job
from handbell.forge.protocol import Service

_CONTENT = ("raw", "media", "objects", "release-assets")
_REGISTRIES = ("npm", "maven", "nuget", "rubygems", "docker")


def endpoints(job: Job) -> dict[str, Service]:
    def below(name: str) -> str:
        return job.server_url.replace("://", f"://{name}.", 1)

    found: dict[str, Service] = {job.server_url: "site", job.api_url: "api", job.graphql_url: "graphql"}
    if job.host == "github.com":
        return found | {
            below("uploads"): "uploads",
            below("codeload"): "content",
            **dict.fromkeys((f"https://{name}.githubusercontent.com" for name in _CONTENT), "content"),
            "https://api.githubcopilot.com/mcp": "mcp",
            "https://ghcr.io": "packages",
            **dict.fromkeys((below(f"{name}.pkg") for name in _REGISTRIES), "packages"),
        }
    if job.api_url == below("api"):  # with data residency
        found |= {f"{below('copilot-api')}/mcp": "mcp"}
    else:
        found |= {f"{job.server_url}/api/uploads": "uploads", f"{job.server_url}/_registry": "packages"}
        found |= {f"{job.server_url}/raw": "content", f"{job.server_url}/codeload": "content"}
    if ":" in job.host:  # no server with a port in its address has subdomains
        return found
    return found | {
        below("uploads"): "uploads",
        **dict.fromkeys(map(below, ("raw", "codeload", "media")), "content"),
        **dict.fromkeys(map(below, (*_REGISTRIES, "containers")), "packages"),
    }
