"""Content and evaluations from `/v1/logs` and from span events."""

import json

from opentelemetry.exporter.otlp.proto.http.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

from hoptrace_collector import connect
from support.literal import Trace
from support.processes import collector, post
from support.stores import fill, load

EVALUATION = "gen_ai.evaluation.result"


def evaluation(name, value):
    return {"gen_ai.evaluation.name": name, "gen_ai.evaluation.score.value": value}


def test_content_and_scores_arrive_from_the_standard_exporters(store):
    with collector(store) as server:
        traces, logs = (
            TracerProvider(shutdown_on_exit=False),
            LoggerProvider(shutdown_on_exit=False),
        )
        traces.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{server.url}/v1/traces")))
        logs.add_log_record_processor(
            SimpleLogRecordProcessor(OTLPLogExporter(f"{server.url}/v1/logs"))
        )
        tracer, logger = traces.get_tracer("app"), logs.get_logger("app")
        agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "writer"}
        chat = {"gen_ai.operation.name": "chat", "gen_ai.response.id": "r1"}
        with (
            tracer.start_as_current_span("writer", attributes=agent),
            tracer.start_as_current_span("chat", attributes=chat) as call,
        ):
            logger.emit(event_name="gen_ai.user.message", body={"content": "Write a brief."})
            logger.emit(event_name="gen_ai.choice", body={"message": {"content": "Sales rose."}})
            logger.emit(event_name=EVALUATION, attributes=evaluation("from a log", 0.9))
            logger.emit(body="an ordinary log line")
            call.add_event(EVALUATION, evaluation("from an event", 0.8))
        logger.emit(
            event_name=EVALUATION,
            attributes=evaluation("by response", 0.7) | {"gen_ai.response.id": "r1"},
        )
        assert post(f"{server.url}/v1/logs", b"{")[0] == 400
    db = connect(store)
    [(run_id, spans, status)] = db.runs().select("run_id", "spans", "status").rows()
    assert (spans, db.sql("from spans").height, status) == (2, 2, "ok")
    assert db.sql("select run_id, value, agent from scores order by value").rows() == [
        (run_id, 0.7, None),
        (run_id, 0.8, "writer"),
        (run_id, 0.9, "writer"),
    ]
    step = db.show(f"{call.get_span_context().span_id:016x}")
    assert ("Write a brief." in step.saw["text"].item(), step.produced["text"].item()) == (
        True,
        "Sales rose.",
    )


def test_a_file_of_logs_imported_twice_gives_one_score(store, tmp_path):
    trace = Trace()
    agent = trace.agent("writer", 0, 2)
    attributes = [
        {"key": key, "value": {"stringValue": str(value)}}
        for key, value in evaluation("helpful", 0).items()
    ]
    record = {
        "eventName": EVALUATION,
        "traceId": trace.id,
        "spanId": agent.span_id,
        "attributes": attributes,
    }
    file = tmp_path / "logs.json"
    file.write_text(json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}))
    assert load(store, file, file).runs().is_empty()
    db = fill(store, trace.spans)
    assert (db.sql("from scores").height, db.runs()["duration_s"].item()) == (1, 2)
    assert db.postmortem().symptom == "writer scored 0 on helpful"
