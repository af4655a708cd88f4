"""Accounts, and the ways to get a token: OIDC, the hosted exchange, and one's own app."""

import secrets
from datetime import UTC, datetime, timedelta

import jwt
from starlette.responses import JSONResponse, Response

from handbell.rehearsal.records import ApiError, Json, User
from handbell.rehearsal.rest import shapes
from handbell.rehearsal.rest.routing import RestCall, Routes

HOSTED_BOT = "claude[bot]"
APP_SLUG = "own-app"
_USUAL_PERMISSIONS = {"contents": "write", "pull_requests": "write", "issues": "write"}

route = Routes()


def _known(call: RestCall, login: str) -> User:
    if login.casefold() not in call.repo.users:
        raise ApiError(404, "Not Found")
    return call.repo.user(login)


def _require_app(call: RestCall) -> None:
    key = call.repo.app_public_key
    try:
        jwt.decode(call.request.token, key, ["RS256"], {"verify_signature": bool(key), "require": ["iss", "exp"]})
    except jwt.InvalidTokenError as error:
        raise ApiError(401, "A JSON web token could not be decoded") from error
    call.repo.user(f"{APP_SLUG}[bot]")


def _mint(call: RestCall, login: str) -> Json:
    permissions = call.json.get("permissions", _USUAL_PERMISSIONS)
    token = call.repo.issue_token(login, permissions=permissions)
    expiry = datetime.now(UTC) + timedelta(hours=1)
    return {"token": token, "expires_at": shapes.stamp(expiry), "permissions": permissions}


@route("GET /meta", None)
def get_meta(call: RestCall) -> Json:
    """gh asks which version of Enterprise Server this is."""
    return {"installed_version": "3.17.0"}


@route("GET /user")
def get_viewer(call: RestCall) -> Json:
    if call.token.user.is_bot:
        raise ApiError(403, "Resource not accessible by integration")
    return shapes.user(call.token.user)


@route("GET /users/([^/]+)")
def get_user(call: RestCall, login: str) -> Json:
    return shapes.user(_known(call, login))


@route("GET ~/collaborators/([^/]+)/permission")
def get_permission(call: RestCall, login: str) -> Json:
    user = _known(call, login)
    return {"permission": user.permission, "role_name": user.role, "user": shapes.user(user)}


@route("GET /_services/token", None)
def issue_identity_token(call: RestCall) -> Json:
    if call.request.token != call.repo.oidc_request_token:
        raise ApiError(401, "Bad credentials")
    audience = call.query.get("audience", "")
    claims = {"aud": audience, "repository": call.repo.name, "jti": secrets.token_hex(8)}
    token = jwt.encode(claims | {"exp": datetime.now(UTC) + timedelta(minutes=5)}, call.repo.oidc_request_token)
    call.repo.identity_tokens[token] = audience
    return {"value": token}


@route("POST /api/github/github-app-token-exchange", None)
def exchange(call: RestCall) -> Response:
    if call.repo.identity_tokens.get(call.request.token) != "claude-code-github-action":
        return JSONResponse({"error": {"message": "Invalid OIDC token"}}, 401)
    return JSONResponse(_mint(call, HOSTED_BOT))


@route("GET /app", None)
def get_app(call: RestCall) -> Json:
    _require_app(call)
    return {"id": 1, "slug": APP_SLUG}


@route("GET ~/installation", None)
def get_installation(call: RestCall) -> Json:
    _require_app(call)
    return {"id": 1, "app_slug": APP_SLUG, "permissions": _USUAL_PERMISSIONS | {"actions": "read"}}


@route("POST /app/installations/1/access_tokens", None)
def create_installation_token(call: RestCall) -> Json:
    _require_app(call)
    return _mint(call, f"{APP_SLUG}[bot]")


@route("DELETE /installation/token")
def revoke(call: RestCall) -> None:
    call.token.is_valid = False
