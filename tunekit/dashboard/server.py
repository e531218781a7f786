"""The dashboard's read-only web server.

Every request uses the page's own path and names the resource in the query string, so the page works
under any prefix, whether or not a proxy strips it. A selection is too long for a query string and
is sent as a POST body.
"""

import ipaddress
import secrets
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

try:
    import uvicorn
    from starlette.applications import Starlette
    from starlette.concurrency import run_in_threadpool
    from starlette.middleware import Middleware
    from starlette.middleware.gzip import GZipMiddleware
    from starlette.requests import ClientDisconnect, Request
    from starlette.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
    from starlette.routing import Route
except ModuleNotFoundError as error:
    raise ImportError(
        f'The dashboard requires {error.name}. In the checkout: pip install ".[dashboard]"'
    ) from None

from tunekit.dashboard import page, views
from tunekit.dashboard.feed import ClientVersions, StorageFeed
from tunekit.storages import BaseStorage

_MAX_CURVES = 500
#: Enough for a selection of two million trial numbers.
_MAX_BODY_BYTES = 16_000_000
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'self'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def serve_dashboard(
    storage: BaseStorage,
    host: str,
    port: int,
    requires_token: bool,
    on_listening: Callable[[str], None],
) -> None:
    """Serve until SIGINT. Call `on_listening` with the URL once the socket is listening."""
    plotly = page.find_plotly_script()
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise OSError(f"Cannot listen on {host=} {port=}: {cause}. Set --host or --port.") from None
    with listener, suppress(KeyboardInterrupt):
        address, port = listener.getsockname()[:2]
        token = secrets.token_urlsafe(24) if requires_token or not _is_loopback(address) else None
        feed = StorageFeed(storage)

        async def handle_request(request: Request) -> Response:
            if reason := _check_access(request, token):
                return PlainTextResponse(reason, 403, _HEADERS)
            try:
                query, body = request.query_params, bytearray()
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > _MAX_BODY_BYTES:
                        return PlainTextResponse("The selection is too large.", 413, _HEADERS)
                return await run_in_threadpool(_build_response, feed, plotly, query, bytes(body))
            except KeyError, TypeError, ValueError, ClientDisconnect:
                return PlainTextResponse("The request is invalid.", 400, _HEADERS)

        compression = Middleware(GZipMiddleware, compresslevel=1)
        route = Route("/{prefix:path}", handle_request, methods=["GET", "POST"])
        app = Starlette(routes=[route], middleware=[compression])
        # The access log is disabled because the query string contains the token.
        config = uvicorn.Config(
            app, log_level="error", access_log=False, timeout_graceful_shutdown=3
        )
        is_wildcard = ipaddress.ip_address(address).is_unspecified
        name = socket.gethostname() if is_wildcard else f"[{host}]" if ":" in host else host
        on_listening(f"http://{name}:{port}/" + (f"?token={token}" if token else ""))
        uvicorn.Server(config).run([listener])


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _check_access(request: Request, token: str | None) -> str:
    if token is not None:
        received = request.query_params.get("token", "").encode(errors="replace")
        is_valid = secrets.compare_digest(received, token.encode())
        return "" if is_valid else "Invalid token. Open the URL that the dashboard printed."
    # Prevent DNS rebinding: another site could resolve its name to this host and read the page.
    host = request.headers.get("host", "").lower()
    name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
    return "" if _is_loopback(name) else "Use localhost, or start the dashboard with --token."


def _build_response(
    feed: StorageFeed, plotly: Path, query: Mapping[str, str], body: bytes
) -> Response:
    if query.get("get") == "plotly":
        return FileResponse(plotly, headers=_HEADERS | {"Cache-Control": "max-age=86400"})
    if "get" not in query:
        return HTMLResponse(page.render_live_page(), headers=_HEADERS)
    content = page.to_json(_query_feed(feed, query, body))
    return Response(content, 200, _HEADERS, "application/json")


def _query_feed(feeds: StorageFeed, query: Mapping[str, str], body: bytes) -> Any:
    if query["get"] in ("studies", "names"):
        return feeds.list_studies(with_summaries=query["get"] == "studies")
    if (feed := feeds.get_study_feed(query["study"])) is None:
        return {"isMissing": True, "error": feeds.list_studies(with_summaries=False)["error"]}
    if query["get"] == "changes":
        return feed.get_changes(ClientVersions(*_parse_numbers(query["seen"])))
    if query["get"] == "metrics":
        return feed.compute_metrics(set(_parse_numbers(body.decode())))
    records = snapshot.history.records if (snapshot := feed.snapshot) else ()
    numbers = _parse_numbers(query["trials"])[:_MAX_CURVES]
    selected = [records[n] for n in numbers if 0 <= n < len(records)]
    if query["get"] == "curves":
        metric = query["metric"]
        return {r.number: views.encode_curves(r, [metric]).get(metric) for r in selected}
    return views.build_detail(selected[0], snapshot.context) if selected and snapshot else None


def _parse_numbers(text: str) -> list[int]:
    return [int(item) for item in text.split(",") if item]
