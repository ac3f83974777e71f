"""The checks that every request passes before it is routed or its body is read."""

from collections.abc import Sequence

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pisub.web.keys import Keys
from pisub.web.page import build_page

_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_CHALLENGE = {"WWW-Authenticate": "Bearer"}


def refusal(status: int, message: str) -> Response:
    return JSONResponse({"error": message}, status, _CHALLENGE if status == 401 else None)


class Guard:
    """The secret comes in a header: a URL gets logged, and a cookie goes to every other port of the host too."""

    def __init__(self, app: ASGIApp, keys: Keys, origins: Sequence[str]) -> None:
        self._app, self._keys, self._origins = app, keys, origins
        self._hosts = {origin.partition("://")[2] for origin in origins}
        self._page = build_page()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def hardened(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update({**_HEADERS, "Content-Security-Policy": self._page.policy})
            await send(message)

        await self._admit(scope)(scope, receive, hardened)

    def _admit(self, scope: Scope) -> ASGIApp:
        headers = Headers(scope=scope)
        if headers.get("host", "").lower() not in self._hosts:
            return refusal(403, "pisub does not serve this host name. Start `pisub serve` with it as --url.")
        if any(origin not in self._origins for origin in headers.getlist("origin")):
            return refusal(403, "pisub answers only its own page.")
        secret = headers.get("authorization", "").removeprefix("Bearer ")
        known = self._keys.reads(secret)
        if (scope["method"], scope["path"]) == ("GET", "/"):
            # A browser sends no header when it opens a link. So the refusal is the empty page, whose script takes
            # the token from the link's fragment and asks again.
            return HTMLResponse(self._page.html) if known else HTMLResponse(self._page.html, 401, _CHALLENGE)
        if not known:
            return refusal(401, "Open the link that `pisub serve` printed. It is a new one at each start.")
        scope["paired"] = self._keys.acts(secret)
        return self._app
