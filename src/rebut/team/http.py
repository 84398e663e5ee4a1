"""Reading requests within a limit, and answering."""

import json

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response


async def body_of(request: Request, limit: int) -> bytes:
    too_large = HTTPException(413, f"The request is over {limit / 1e6:g} MB. Send less at a time.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "The request was cut short.") from None
    return bytes(body)


def json_response(value: object, status: int = 200) -> Response:
    # ASCII, since a file's name need not be valid text.
    return Response(json.dumps(value), status, media_type="application/json")
