"""Stands in for `docker run` of GitHub's MCP server. It passes each tool call on to the local GitHub."""

import json
import os
import sys
import urllib.error
import urllib.request
from pathlib import Path

ROUTES = {
    "get_issue": ("GET", "issues/{issue_number}"),
    "add_issue_comment": ("POST", "issues/{issue_number}/comments"),
    "create_or_update_file": ("PUT", "contents/{path}"),
    "rewrite_history": ("POST", "history"),
}

env_file = Path(sys.argv[sys.argv.index("--env-file") + 1])
container = dict(line.split("=", 1) for line in env_file.read_text().splitlines())
with Path(os.environ["HOME"], "docker.log").open("a") as log:
    print(sys.argv, dict(os.environ), env_file.read_text(), file=log)


def call(name, arguments):
    method, path = ROUTES[name]
    url = f"{container['GITHUB_HOST']}/api/v3/repos/{{owner}}/{{repo}}/{path}".format(**arguments)
    headers = {"Authorization": f"Bearer {container['GITHUB_PERSONAL_ACCESS_TOKEN']}"}
    body = None if method == "GET" else json.dumps(arguments).encode()
    try:
        text, failed = (
            urllib.request.urlopen(urllib.request.Request(url, body, headers, method=method)).read().decode(),
            False,
        )
    except urllib.error.HTTPError as error:
        text, failed = f"{method} {url}: {error.code} {json.load(error)['message']}", True
    return {"content": [{"type": "text", "text": text}], "isError": failed}


for request in map(json.loads, sys.stdin):
    result = {}
    if request["method"] == "tools/list":
        result = {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in ROUTES]}
    elif request["method"] == "tools/call":
        result = call(**request["params"])
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "method": "notifications/message"}))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
