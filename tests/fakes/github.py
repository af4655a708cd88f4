"""The local GitHub, with what only tests need: a record of requests, faults, CI, apps and attachments."""

import asyncio
import re
import secrets
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from starlette.responses import JSONResponse, Response

from fakes import apps, ci
from fakes.ci import WorkflowJob, WorkflowRun
from fakes.git import FakeGit, Files
from handbell.rehearsal.call import ApiCall, Routes
from handbell.rehearsal.github import LocalGitHub
from handbell.rehearsal.records import ApiError
from handbell.rehearsal.repository import MAINTAINER, Repository
from handbell.rehearsal.rest.git_data import require_signature

route = Routes()


@route(r"GET /private-user-images/1/2-([\w-]+)\.png", None)
def download_attachment(call: ApiCall, name: str) -> Response:
    require_signature(call)
    if name not in call.repo.attachments:
        raise ApiError(404, "Not Found")
    return Response(call.repo.attachments[name], media_type="image/png")


@route(r"POST ~/(issues|pulls)/comments/(\d+)/reactions")
def react(call: ApiCall, family: str, number: str) -> dict:
    call.repo.post(number, "comment" if family == "issues" else "inline")
    return {"content": call.json["content"]}


@dataclass(kw_only=True)
class Fault:
    """What happens to the requests whose `METHOD /path` contains `pattern`, from the `nth` of them on."""

    pattern: str = ""
    status: int | None = 502  # None: the usual answer; 0: the connection breaks
    nth: int = 1
    times: float = 1  # math.inf for ever
    after: bool = False  # the request takes effect, and only its answer is lost
    delay: float = 0
    json: Any = None
    headers: Mapping[str, str] = field(default_factory=dict)
    then: Callable[[], object] | None = None  # called when the fault applies: expire a token, move a branch
    matches: int = 0

    def applies_to(self, request: ApiCall) -> bool:
        if not re.search(self.pattern, str(request)):
            return False
        self.matches += 1
        return self.nth <= self.matches < self.nth + self.times


class FakeGitHub(LocalGitHub):
    git_class = FakeGit
    routes = (*ci.route, *apps.route, *route, *LocalGitHub.routes)

    def __init__(self, folder, *args, **options):
        self.requests: list[ApiCall] = []  # each gains a `status`, which is 0 until it is answered
        self.faults: list[Fault] = []
        self.latency = 0.0
        self.runs: list[WorkflowRun] = []
        self.checks: list[ci.Check] = []
        self.attachments: dict[str, bytes] = {}
        self.app_public_key = ""  # if set, an app's JWT must be signed with its private key
        self._folder = folder
        self._others: list[Repository] = []
        super().__init__(folder, *args, **options)
        self.exchange_url = f"{self.url}/api/github/github-app-token-exchange"

    def add_repository(self, name):
        """Another repository on this server, served by git and REST. The same tokens open it."""
        other = FakeGitHub(self._folder, name, self.default_branch)
        other.stop()  # this server answers for it
        other.url, other.tokens = self.url, self.tokens
        self._others.append(other)
        return other

    def commit(self, files: Files, message: str = "Change files", *, branch: str = "", by: str = MAINTAINER) -> str:
        """Adds a commit to a branch. A new branch starts from the default one."""
        ref = f"refs/heads/{branch or self.default_branch}"
        sha = self.git.commit(ref, self.git.find(ref) or self.git.find("HEAD"), files, message, by)
        self.follow_branches()
        return sha

    def open_pull(self, files=None, title="A change", body="", *, head="feature", base="", **more):
        """Proposes `head`, after committing `files` to it. A new branch, or a fork's, starts from the base."""
        base = base or self.default_branch
        existing = None if more.get("fork") else self.git.find(f"refs/heads/{head}")
        more["head_sha"] = more.get("head_sha") or existing or self.git("rev-parse", base)
        if files:
            number = more.get("number", max(self.issues, default=0) + 1)
            ref = f"refs/pull/{number}/head" if more.get("fork") else f"refs/heads/{head}"
            more["head_sha"] = self.git.commit(ref, more["head_sha"], files, title, more.get("by", MAINTAINER))
        return super().open_pull(title=title, body=body, head=head, base=base, **more)

    def push(self, pull, files, message="Change files"):
        """Adds a commit of its author's to a pull request, from a fork or not."""
        ref = f"refs/pull/{pull.number}/head" if pull.fork else f"refs/heads/{pull.head}"
        sha = self.git.commit(ref, pull.head_sha, files, message, pull.author.login)
        self._move_pull(pull, sha, self.git("rev-parse", pull.base))
        return sha

    def add_run(
        self, head_sha: str, jobs: Iterable[WorkflowJob], name: str = "CI", by: str = MAINTAINER
    ) -> WorkflowRun:
        run = WorkflowRun(
            id=self.next_id(), name=name, head_sha=head_sha, actor=self.user(by), jobs=list(jobs), created_at=self.now()
        )
        for job in run.jobs:
            job.id = self.next_id()
        self.runs.append(run)
        return run

    def expire(self, *tokens: str) -> None:
        """Ends the life of these tokens, or of all."""
        for value in tokens or self.tokens:
            self.tokens[value].is_valid = False

    def attach(self, content: bytes) -> str:
        """The address that GitHub puts in a comment for an upload. Only its signed link, in `body_html`, serves it."""
        name = f"{self.next_id():08d}-0000-4000-8000-{secrets.token_hex(6)}"
        self.attachments[name] = content
        return f"{self.url}/user-attachments/assets/{name}"

    def body_html(self, body):
        """Each attachment is an image behind a signed link."""
        image = rf'<img src="{self.url}/private-user-images/1/2-\1.png?jwt={self.signature}">'
        return re.sub(rf"{re.escape(self.url)}/user-attachments/assets/([\w-]+)", image, super().body_html(body))

    def fail(self, pattern="", status=502, **how):
        """Makes a request fail: `fail("POST .*/comments", 502, after=True)`. `how` is any other field of a `Fault`."""
        self.faults.append(Fault(pattern=pattern, status=status, **how))
        return self.faults[-1]

    def seen(self, pattern=""):
        """The requests so far whose `METHOD /path` contains `pattern`."""
        return [request for request in self.requests if re.search(pattern, str(request))]

    @property
    def writes(self):
        return [request for request in self.requests if request.is_write]

    async def answer(self, request, call):
        call.repo = next((other for other in self._others if f"/{other.name}" in call.path), self)
        call.status = 0
        self.requests.append(call)
        await asyncio.sleep(self.latency)
        faults = [fault for fault in self.faults if fault.applies_to(call)]
        response = await (self._inject(faults[0], request, call) if faults else super().answer(request, call))
        if call.method == "GET" and isinstance(response, JSONResponse) and response.status_code == 200:
            response.headers["ETag"] = etag = f'W/"{zlib.crc32(response.body):x}"'
            response = Response(status_code=304) if call.headers.get("if-none-match") == etag else response
        call.status = response.status_code
        return response

    async def _inject(self, fault, request, call):
        answer = await super().answer(request, call) if fault.after else None
        if fault.then:
            await asyncio.to_thread(fault.then)
        await asyncio.sleep(fault.delay)
        if fault.status is None:
            return answer or await super().answer(request, call)
        if fault.status == 0:
            return Response(headers={"Content-Length": "1"})  # with no body to send, the server hangs up
        return JSONResponse(fault.json or {"message": "Injected fault"}, fault.status, fault.headers)
