"""A repository on the real Gitea, arranged and inspected through its API."""

import base64
import re
import time

import yaml
from gitea.runner import ACTION, ROOT

FILES = {"README.md": "# Widgets\n", "app.py": "def add(a, b):\n    return a - b\n"}
JOB_TOKEN, PERSONAL_TOKEN = "${{ github.token }}", "${{ secrets.PERSONAL_TOKEN }}"


class Repository:
    """A path is from the repository. Whoever is not named is its owner."""

    def __init__(self, name, people):
        self.name, self._people = name, people

    def __call__(self, method, path="", body=None, *, by="owner", **options):
        return self._people[by](method, f"repos/{self.name}/{path}".rstrip("/"), body, **options)

    def commit(self, files, *, by="owner", **where):
        """`where` is `branch`, or `new_branch` for one that starts from it."""
        known = {entry["path"]: entry["sha"] for entry in self._tree(where.get("branch", "main"))}
        changes = [
            {"path": path, "content": base64.b64encode(text.encode()).decode()}
            | ({"operation": "update", "sha": known[path]} if path in known else {"operation": "create"})
            for path, text in files.items()
        ]
        return self("POST", "contents", {"files": changes, **where}, by=by)["commit"]["sha"]

    def use_action(self, on, **inputs):
        given = {"anthropic_api_key": "${{ secrets.ANTHROPIC_API_KEY }}", "github_token": JOB_TOKEN, **inputs}
        self.add_workflow("claude", on, {"uses": "actions/checkout@v4"}, *_steps({"with": given}))

    def use_documented_workflow(self):
        text = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/gitea.md").read_text(), re.DOTALL)[1]
        workflow = yaml.load(text, yaml.BaseLoader)
        *first, action = workflow["jobs"]["claude"]["steps"]
        self.add_workflow("claude", workflow["on"], *first, *_steps(action))

    def add_workflow(self, name, on, *steps):
        job = {"runs-on": "ubuntu-latest", "steps": list(steps) or [{"name": "Test", "run": "make test"}]}
        self.commit({f".gitea/workflows/{name}.yml": yaml.dump({"name": name, "on": on, "jobs": {name: job}})})

    def open_issue(self, body="It subtracts.", *, by="writer"):
        return self("POST", "issues", {"title": "Wrong sum", "body": body}, by=by)["number"]

    def open_pull(self, files, *, head="feature", body="", by="writer"):
        self.commit(files, new_branch=head, by=by)
        return self("POST", "pulls", {"head": head, "base": "main", "title": "Change", "body": body}, by=by)["number"]

    def merge(self, number):
        while not self("GET", f"pulls/{number}")["mergeable"]:  # Gitea is still checking it for conflicts
            time.sleep(0.1)
        self("POST", f"pulls/{number}/merge", {"Do": "squash"})

    def comment(self, number, body, *, by="writer"):
        return self("POST", f"issues/{number}/comments", {"body": body}, by=by)

    def review(self, number, body, event="COMMENT", comments=(), *, by="owner"):
        return self("POST", f"pulls/{number}/reviews", {"event": event, "body": body, "comments": comments}, by=by)

    def comments(self, number):
        return [comment["body"] for comment in self("GET", f"issues/{number}/comments")]

    def line_comments(self, number):
        reviews = self("GET", f"pulls/{number}/reviews")
        return [each for review in reviews for each in self("GET", f"pulls/{number}/reviews/{review['id']}/comments")]

    def branches(self):
        return {ref["ref"].removeprefix("refs/heads/"): ref["object"]["sha"] for ref in self("GET", "git/refs/heads")}

    def read(self, ref, path):
        return base64.b64decode(self("GET", f"contents/{path}", params={"ref": ref})["content"]).decode()

    def _tree(self, branch):
        return self("GET", f"git/trees/{branch}", params={"recursive": True})["tree"]


def _steps(action):
    """The action, from this checkout, and a step that keeps its outputs."""
    keep = {"run": 'echo "$OUTPUTS" > "$OUTPUTS_FILE"', "env": {"OUTPUTS": "${{ toJSON(steps.handbell.outputs) }}"}}
    return action | {"id": "handbell", "uses": ACTION}, keep | {"if": "always()"}
