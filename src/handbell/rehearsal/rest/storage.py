"""Files behind signed links: attachments and LFS objects."""

from starlette.responses import JSONResponse, Response

from handbell.rehearsal.records import ApiError, Json
from handbell.rehearsal.rest.routing import RestCall, Routes

route = Routes()


def require_signature(call: RestCall) -> None:
    if call.query.get("jwt") != call.repo.signature or call.request.token:
        raise ApiError(403, "A signed link takes its signature and no other credential.")


@route(r"GET /private-user-images/1/2-([\w-]+)\.png", None)
def download_attachment(call: RestCall, name: str) -> Response:
    require_signature(call)
    if name not in call.repo.attachments:
        raise ApiError(404, "Not Found")
    return Response(call.repo.attachments[name], media_type="image/png")


@route("POST /.+/info/lfs/objects/batch")
def locate_objects(call: RestCall) -> Response:
    operation = call.json["operation"]
    call.token.require("contents", write=operation == "upload")

    def locate(oid: str) -> Json:
        is_stored = oid in call.repo.lfs_objects
        if is_stored == (operation == "download"):
            return {"actions": {operation: {"href": f"{call.repo.url}/storage/lfs/{oid}?jwt={call.repo.signature}"}}}
        return {} if is_stored else {"error": {"code": 404, "message": "Object does not exist on the server"}}

    objects = [entry | {"authenticated": True} | locate(entry["oid"]) for entry in call.json["objects"]]
    return JSONResponse({"transfer": "basic", "objects": objects}, media_type="application/vnd.git-lfs+json")


@route(r"(?:GET|PUT) /storage/lfs/(\w+)", None)
def transfer_object(call: RestCall, oid: str) -> Response:
    require_signature(call)
    if call.request.method == "GET":
        return Response(call.repo.lfs_objects[oid])
    call.repo.lfs_objects[oid] = call.request.body
    return Response()
