"""Accounts, and the identity tokens and the hosted exchange that give a step its token."""

import secrets
from datetime import UTC, datetime, timedelta

import jwt
from starlette.responses import JSONResponse, Response

from handbell.rehearsal import shapes
from handbell.rehearsal.call import ApiCall, Routes
from handbell.rehearsal.records import ApiError, Json, User

HOSTED_BOT = "claude[bot]"
DEFAULT_PERMISSIONS = {"contents": "write", "pull_requests": "write", "issues": "write"}

route = Routes()
route.table(None, {"GET /meta": lambda _: {"installed_version": "3.17.0"}})  # gh asks which Enterprise Server this is
route.table("", {"GET /users/([^/]+)": lambda call, login: shapes.user(_existing_user(call, login))})


def _existing_user(call: ApiCall, login: str) -> User:
    if login.casefold() not in call.repo.users:
        raise ApiError(404, "Not Found")
    return call.repo.user(login)


def mint_token(call: ApiCall, login: str) -> Json:
    permissions = call.json.get("permissions", DEFAULT_PERMISSIONS)
    token = call.repo.issue_token(login, permissions=permissions)
    expiry = datetime.now(UTC) + timedelta(hours=1)
    return {"token": token, "expires_at": shapes.stamp(expiry), "permissions": permissions}


@route("GET /user")
def get_viewer(call: ApiCall) -> Json:
    if call.caller.user.is_bot:
        raise ApiError(403, "Resource not accessible by integration")
    return shapes.user(call.caller.user)


@route("GET ~/collaborators/([^/]+)/permission")
def get_permission(call: ApiCall, login: str) -> Json:
    user = _existing_user(call, login)
    return {"permission": user.permission, "role_name": user.role, "user": shapes.user(user)}


@route("GET /_services/token", None)
def issue_identity_token(call: ApiCall) -> Json:
    if call.token != call.repo.oidc_request_token:
        raise ApiError(401, "Bad credentials")
    audience = call.query.get("audience", "")
    claims = {"aud": audience, "repository": call.repo.name, "jti": secrets.token_hex(8)}
    token = jwt.encode(claims | {"exp": datetime.now(UTC) + timedelta(minutes=5)}, call.repo.oidc_request_token)
    call.repo.identity_tokens[token] = audience
    return {"value": token}


@route("POST /api/github/github-app-token-exchange", None)
def exchange(call: ApiCall) -> Response:
    if call.repo.identity_tokens.get(call.token) != "claude-code-github-action":
        return JSONResponse({"error": {"message": "Invalid OIDC token"}}, 401)
    return JSONResponse(mint_token(call, HOSTED_BOT))


@route("DELETE /installation/token")
def revoke(call: ApiCall) -> None:
    call.caller.is_valid = False
