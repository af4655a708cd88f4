"""LFS objects, which are behind signed links."""

from starlette.responses import JSONResponse, Response

from handbell.rehearsal.call import ApiCall
from handbell.rehearsal.records import ApiError, Json
from handbell.rehearsal.rest.routing import Routes

route = Routes()


def require_signature(call: ApiCall) -> None:
    if call.query.get("jwt") != call.repo.signature or call.token:
        raise ApiError(403, "A signed link takes its signature and no other credential.")


@route("POST /.+/info/lfs/objects/batch")
def locate_objects(call: ApiCall) -> Response:
    operation = call.json["operation"]
    call.caller.require("contents", write=operation == "upload")

    def locate(oid: str) -> Json:
        is_stored = oid in call.repo.lfs_objects
        if is_stored == (operation == "download"):
            return {"actions": {operation: {"href": f"{call.repo.url}/storage/lfs/{oid}?jwt={call.repo.signature}"}}}
        return {} if is_stored else {"error": {"code": 404, "message": "Object does not exist on the server"}}

    objects = [entry | {"authenticated": True} | locate(entry["oid"]) for entry in call.json["objects"]]
    return JSONResponse({"transfer": "basic", "objects": objects}, media_type="application/vnd.git-lfs+json")


@route(r"(?:GET|PUT) /storage/lfs/(\w+)", None)
def transfer_object(call: ApiCall, oid: str) -> Response:
    require_signature(call)
    if call.method == "GET":
        return Response(call.repo.lfs_objects[oid])
    call.repo.lfs_objects[oid] = call.body
    return Response()
