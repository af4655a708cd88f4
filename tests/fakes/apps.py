"""The routes by which a user's own GitHub App gets its token."""

import jwt

from handbell.rehearsal.call import ApiCall, Routes
from handbell.rehearsal.records import ApiError, Json
from handbell.rehearsal.rest.credentials import DEFAULT_PERMISSIONS, mint_token

APP_SLUG = "own-app"

route = Routes()


def _require_app(call: ApiCall) -> None:
    key = call.repo.app_public_key
    try:
        jwt.decode(call.token, key, ["RS256"], {"verify_signature": bool(key), "require": ["iss", "exp"]})
    except jwt.InvalidTokenError as error:
        raise ApiError(401, "A JSON web token could not be decoded") from error
    call.repo.user(f"{APP_SLUG}[bot]")


@route("GET /app", None)
def get_app(call: ApiCall) -> Json:
    _require_app(call)
    return {"id": 1, "slug": APP_SLUG}


@route("GET ~/installation", None)
def get_installation(call: ApiCall) -> Json:
    _require_app(call)
    return {"id": 1, "app_slug": APP_SLUG, "permissions": DEFAULT_PERMISSIONS | {"actions": "read"}}


@route("POST /app/installations/1/access_tokens", None)
def create_installation_token(call: ApiCall) -> Json:
    _require_app(call)
    return mint_token(call, f"{APP_SLUG}[bot]")
