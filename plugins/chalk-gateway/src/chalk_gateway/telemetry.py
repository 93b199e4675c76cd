"""OpenTelemetry: a CLI exports to the gateway, which passes each export on with the collector's credentials."""

import asyncio
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from chalk.sdk import Desk
from chalk_gateway import outbound

_SIGNALS = {"traces": "trace.v1.TraceService", "metrics": "metrics.v1.MetricsService", "logs": "logs.v1.LogsService"}
_SETTINGS = re.compile(r"OTEL_.*|CLAUDE_CODE_(ENABLE|ENHANCED)_TELEMETRY(_BETA)?")
_HOSTS_OWN = re.compile(r"OTEL_EXPORTER_.*(ENDPOINT|HEADERS|CERTIFICATE|KEY|PROTOCOL|COMPRESSION|PASSWORD|TOKEN)")
_TIMEOUT_S = 10
_MAX_HELD = 32 << 20
_MAX_AT_ONCE = 64


@dataclass(frozen=True)
class _Collector:
    url: str
    protocol: str
    headers: dict[str, str]
    certificate: str


def _collector(signal: str) -> _Collector:
    def setting(name: str) -> str:
        for_this_signal = os.environ.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}")
        return for_this_signal or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")

    protocol = setting("PROTOCOL") or "http/protobuf"
    if protocol == "grpc":
        url = setting("ENDPOINT") or "http://localhost:4317"
        if "://" not in url:
            scheme = "http" if setting("INSECURE").lower() == "true" else "https"
            url = f"{scheme}://{url}"
        url = f"{url.rstrip('/')}/opentelemetry.proto.collector.{_SIGNALS[signal]}/Export"
    else:
        url = setting("ENDPOINT") or "http://localhost:4318"
        # The endpoint of one signal is a whole URL, and the general one is a base.
        if not os.environ.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_ENDPOINT"):
            url = f"{url.rstrip('/')}/v1/{signal}"
    pairs = (pair.partition("=") for pair in setting("HEADERS").split(",") if "=" in pair)
    headers = {name.strip().lower(): unquote(value).strip() for name, _, value in pairs}
    return _Collector(url, protocol, headers, setting("CERTIFICATE"))


def sandbox_env(url: str) -> dict[str, str]:
    """The host's settings without its secrets, with `url` in the collector's place."""
    env = {
        name: value for name, value in os.environ.items() if _SETTINGS.fullmatch(name) and not _HOSTS_OWN.match(name)
    }
    env |= {"OTEL_EXPORTER_OTLP_ENDPOINT": url, "OTEL_EXPORTER_OTLP_PROTOCOL": "http/protobuf"}
    as_json = [signal for signal in _SIGNALS if _collector(signal).protocol == "http/json"]
    return env | {f"OTEL_EXPORTER_OTLP_{signal.upper()}_PROTOCOL": "http/json" for signal in as_json}


class Relay:
    """Answers at once and sends in the background, so that a CLI's last export outlives its sandbox."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._sending: dict[asyncio.Task[None], int] = {}
        self._warned = False

    def export(self, signal: str, headers: Mapping[str, str], body: bytes) -> int:
        """Take an export, and return the HTTP status for it."""
        if signal not in _SIGNALS or not any(name.startswith("OTEL_") for name in os.environ):
            return 404
        if len(self._sending) >= _MAX_AT_ONCE or sum(self._sending.values()) + len(body) > _MAX_HELD:
            return 503
        task = asyncio.create_task(self._send(_collector(signal), headers, body))
        self._sending[task] = len(body)
        task.add_done_callback(self._sending.pop)
        return 200

    async def close(self) -> None:
        await asyncio.gather(*self._sending)

    async def _send(self, collector: _Collector, given: Mapping[str, str], body: bytes) -> None:
        import httpx2  # aiohttp has no HTTP/2, which gRPC needs

        grpc = collector.protocol == "grpc"
        is_zipped = given.get("content-encoding") == "gzip"
        if grpc:  # It takes the same message, after a flag and its length.
            body = bytes([is_zipped]) + len(body).to_bytes(4) + body
            headers = {"content-type": "application/grpc", "te": "trailers"}
        elif "json" in given.get("content-type", ""):
            headers = {"content-type": "application/json"}
        else:
            headers = {"content-type": "application/x-protobuf"}
        if is_zipped:
            headers["grpc-encoding" if grpc else "content-encoding"] = "gzip"
        try:
            url = urlsplit(collector.url)
            tls = outbound.tls_context(collector.certificate)
            proxy = outbound.proxy_for(url.scheme, url.hostname or "")
            async with (
                asyncio.timeout(_TIMEOUT_S),
                httpx2.AsyncClient(http1=not grpc, http2=grpc, verify=tls, proxy=proxy, trust_env=False) as client,
            ):
                response = await client.post(collector.url, content=body, headers=headers | collector.headers)
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, ValueError) as error:
            self._warn_once(type(error).__name__)  # Its text can hold a header's value.
            return
        grpc_status = response.headers.get("grpc-status", "0")
        if not response.is_success:
            self._warn_once(f"HTTP {response.status_code}")
        elif grpc_status != "0":
            self._warn_once(f"gRPC status {grpc_status}")

    def _warn_once(self, problem: str) -> None:
        if not self._warned:
            self._warned = True
            self._desk.log.emit("log", text=f"The OpenTelemetry collector did not take an export: {problem}.")
