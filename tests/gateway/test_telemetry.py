"""A CLI's OpenTelemetry exports reach the host's collector, whose credentials stay outside."""

from concurrent.futures import ThreadPoolExecutor

import grpc

from chalk.testing import events

EXPORT = "env; curl -s $OTEL_EXPORTER_OTLP_ENDPOINT/v1/{} -H 'content-type: application/x-protobuf' -d spans"


def configure(monkeypatch, **values):
    monkeypatch.setenv("CLAUDE_CODE_ENABLE_TELEMETRY", "1")
    for name, value in {"HEADERS": "Authorization=Bearer%20made-up-token", **values}.items():
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)


def test_over_http(run, model, listen, monkeypatch):
    collector = listen()
    configure(monkeypatch, ENDPOINT=f"http://{collector.at}/base/", LOGS_ENDPOINT=f"http://{collector.at}/own")
    monkeypatch.setenv("OTEL_METRICS_EXPORTER", "otlp")
    said = events(run(f"{EXPORT.format('metrics')}; {EXPORT.format('logs')}"), "message")[-1]["text"]
    assert {"OTEL_METRICS_EXPORTER=otlp", "CLAUDE_CODE_ENABLE_TELEMETRY=1"} <= set(said.splitlines())
    assert "made-up-token" not in said
    assert {(path, headers["authorization"], body) for _, path, headers, body in collector.seen} == {
        ("/base/v1/metrics", "Bearer made-up-token", b"spans"),
        ("/own", "Bearer made-up-token", b"spans"),
    }


def test_over_grpc(run, model, monkeypatch):
    seen = []

    def export(message, context):
        seen.append((message, dict(context.invocation_metadata())["authorization"]))
        return b""

    service = "opentelemetry.proto.collector.trace.v1.TraceService"
    handler = grpc.method_handlers_generic_handler(service, {"Export": grpc.unary_unary_rpc_method_handler(export)})
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    configure(monkeypatch, PROTOCOL="grpc", ENDPOINT=f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}")
    server.start()
    try:
        run(EXPORT.format("traces"))
    finally:
        server.stop(0).wait()
    assert seen == [(b"spans", "Bearer made-up-token")]


def test_a_collector_that_refuses_costs_no_score(run, model, monkeypatch):
    configure(monkeypatch, ENDPOINT="nonsense")
    result = run(f"echo 42 > answer.txt; {EXPORT.format('logs')}")
    assert result.score == 1
    assert "collector did not take" in events(result, "log")[-1]["text"]
