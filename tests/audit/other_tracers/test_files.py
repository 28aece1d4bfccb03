"""The same spans in each shape that a tracing system hands them out in."""

import base64
import gzip
import json
import random

import pytest

from tests.audit.other_tracers.reading import audit, deliveries, gaps, groups_in, spans_in
from twice_audit import AuditError
from twice_audit._sources.spans import documents

KINDS = ("UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT")


@pytest.fixture
def recorded(desk):
    return desk("OpenLLMetry")


@pytest.fixture
def groups(recorded):
    return groups_in(recorded.folder / "traces")


def story(recorded, *spans):
    totals, threads = audit(*spans, checkpoints=recorded.database)
    told = {name: (t.reruns, t.rules, deliveries(t), gaps(t)) for name, t in threads.items()}
    return totals.spans, totals.case_gaps, told


def otlp(groups, **layout):
    return json.dumps({"resourceSpans": groups}, **layout)


def lines(groups):
    return "".join(otlp([group]) + "\n" for group in groups)


def file_exporter(groups):
    """It writes every signal to one file."""
    return '{"resourceMetrics":[{}]}\n' + lines(groups) + '{"resourceLogs":[{}]}\n'


def tempo_groups(groups):
    for span in spans_in(groups):
        for name in span.keys() & {"traceId", "spanId", "parentSpanId"}:
            span[name] = base64.b64encode(bytes.fromhex(span[name])).decode()
        span["kind"] = f"SPAN_KIND_{KINDS[span['kind']]}"
        if span["status"].get("code") == 2:
            span["status"]["code"] = "STATUS_CODE_ERROR"
    return groups


def tempo(groups):
    return json.dumps({"batches": tempo_groups(groups)})


def tempo_v2(groups):
    return json.dumps({"trace": {"resourceSpans": tempo_groups(groups)}, "metrics": {}})


def grafana(groups):
    renamed = [{"instrumentationLibrarySpans": group["scopeSpans"]} for group in groups]
    return json.dumps({"batches": renamed}, indent=2)


def jaeger(groups):
    def plain(value):
        ((kind, inner),) = value.items()
        if kind == "arrayValue":
            return json.dumps([plain(item) for item in inner.get("values", ())])
        return inner

    def tags(holder, **more):
        given = {item["key"]: plain(item["value"]) for item in holder.get("attributes", ())}
        return [{"key": key, "value": value} for key, value in (given | more).items()]

    def converted(span):
        start, end = (int(span[f"{at}TimeUnixNano"]) // 1000 for at in ("start", "end"))
        more = {"span.kind": KINDS[span["kind"]].lower(), "error": span["status"].get("code") == 2}
        parents = filter(None, [span.get("parentSpanId")])
        return {
            "traceID": span["traceId"].lstrip("0"),
            "spanID": span["spanId"],
            "operationName": span["name"],
            "references": [{"refType": "CHILD_OF", "spanID": id} for id in parents],
            "startTime": start,
            "duration": end - start,
            "tags": tags(span, **more),
            "logs": [{"fields": tags(event)} for event in span.get("events", ())],
        }

    return json.dumps({"data": [{"spans": list(map(converted, spans_in(groups)))}]})


def numbers_as_text(groups):
    return json.dumps(json.loads(otlp(groups), parse_int=str))


SHAPES = {
    "one document": otlp,
    "laid out, from Windows": lambda g: "\ufeff" + otlp(g, indent=2).replace("\n", "\r\n"),
    "lines in reverse": lambda g: lines(g[::-1]),
    "each batch twice": lambda g: lines(g + g),
    "a list of documents": lambda g: f"[\n{otlp(g[:3])},\n{otlp(g[3:])}\n]",
    **{f.__name__: f for f in (file_exporter, tempo, tempo_v2, grafana, jaeger, numbers_as_text)},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_audit_gzipped_or_not(recorded, groups, tmp_path, shape):
    content = SHAPES[shape](groups).encode()
    (tmp_path / "plain").write_bytes(content)
    (tmp_path / "packed").write_bytes(gzip.compress(content))
    expected = story(recorded, recorded.folder / "traces")
    assert story(recorded, tmp_path / "plain") == story(recorded, tmp_path / "packed") == expected


def test_a_trace_may_be_spread_over_a_folders_files(recorded, groups, tmp_path):
    (tmp_path / "older").mkdir()
    (tmp_path / "older" / "1.JSON.gz").write_bytes(gzip.compress(otlp(groups[::3]).encode()))
    (tmp_path / "2.ndjson").write_text(lines(groups[1::3]))
    (tmp_path / "3.jsonl").write_text(lines(groups[2::3]))
    (tmp_path / "._3.jsonl").write_bytes(b"\0\5\26\7")
    (tmp_path / "notes.txt").write_text("from the incident")
    assert story(recorded, tmp_path) == story(recorded, recorded.folder / "traces")


def test_a_line_that_cannot_be_read_is_a_gap_of_the_case(recorded, groups, tmp_path):
    (file := tmp_path / "spans.jsonl").write_text(lines(groups) + lines(groups[:1])[:500])
    assert story(recorded, file)[1] == 1


def rewritten(groups, change):
    """With `change` applied to the attributes of each HTTP span."""
    for span in spans_in(groups):
        if span["kind"] == 3:
            fields = change({item["key"]: item["value"] for item in span["attributes"]})
            span["attributes"] = [{"key": key, "value": value} for key, value in fields.items()]
    return otlp(groups)


def test_the_stable_http_conventions_read_as_the_old(recorded, groups, tmp_path):
    def rename(fields):
        assert "http.method" in fields
        return {new.get(key, key): value for key, value in fields.items()}

    new = {
        "http.method": "http.request.method",
        "http.url": "url.full",
        "http.status_code": "http.response.status_code",
        "http.request.header.idempotency_key": "http.request.header.idempotency-key",
    }
    (file := tmp_path / "spans.json").write_text(rewritten(groups, rename))
    assert story(recorded, file) == story(recorded, recorded.folder / "traces")


def test_keys_that_a_tracer_blanked_out_are_not_one_key(recorded, groups, tmp_path):
    blank = {"http.request.header.idempotency_key": {"stringValue": "[REDACTED]"}}
    (file := tmp_path / "spans.json").write_text(rewritten(groups, lambda fields: fields | blank))
    told = story(recorded, file)[2]
    assert told["guarded"] == told["unguarded"]
    assert told["guarded"][2:] == ([(1, 2)], {"other-tracer", "key-unseen"})


def test_a_get_is_no_effect(recorded, groups, tmp_path):
    get = {"http.method": {"stringValue": "GET"}}
    (file := tmp_path / "spans.json").write_text(rewritten(groups, lambda fields: fields | get))
    assert story(recorded, file)[2]["unguarded"][2] == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lambda: gzip.compress(b" " * 9 * 2**20), "unpacks to over 300 times"),
        (lambda: gzip.compress(b'{"resourceSpans":[]}')[:-5], "gzipped, and damaged"),
        (lambda: b'{"resourceSpans":[],"x":%s}' % (b"[" * 100_000), "nested too deep"),
        (lambda: b'[{"traceId":"a","id":"b","localEndpoint":{}}]', "not a file of spans"),
        (lambda: b"\0\0\0\4\n\2\n\0", "not a file of spans"),
    ],
    ids=["bomb", "cut gzip", "deep", "zipkin", "protobuf"],
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, content, cause):
    (file := tmp_path / "spans.json").write_bytes(content())
    with pytest.raises(AuditError, match=cause):
        audit(file)


def test_a_document_past_the_limit_is_refused(tmp_path):
    with (file := tmp_path / "spans.json").open("wb") as sparse:
        sparse.truncate(4 * documents.MAX_DOCUMENT_BYTES)
    with pytest.raises(AuditError, match="over 256 MiB"):
        audit(file)


ODD = ["", "|", ":", "a:b|1|c", "|" * 500, "[[", '["__pregel_push",[]]', "-1", "http://[", "²"]


@pytest.mark.parametrize("seed", range(12))
def test_sampled_and_mangled_traces_never_crash_and_are_never_clean(desk, tmp_path, seed):
    chance = random.Random(seed)
    recorded = desk(("OpenLLMetry", "OpenInference", "Langfuse", "LangSmith")[seed % 4])
    groups = [g for g in groups_in(recorded.folder / "traces") if chance.random() < 0.8]
    spans = spans_in(groups)
    for span in spans:
        if chance.random() < 0.15:
            span["parentSpanId"] = chance.choice(spans)["spanId"]
        if chance.random() < 0.15:
            span[chance.choice(["startTimeUnixNano", "endTimeUnixNano"])] = chance.choice([0, 5])
        for item in span.get("attributes", ()):
            if chance.random() < 0.1:
                odd = {"stringValue": chance.choice(ODD)}
                item["value"] = chance.choice([odd, odd, {"intValue": 7}, {"arrayValue": {}}, {}])
    (file := tmp_path / "spans.json").write_text(otlp(groups))
    totals, threads = audit(file, checkpoints=recorded.database)
    assert totals.spans == len(spans)
    assert {"guarded", "unguarded"} <= threads.keys()
    assert "clean" not in {thread.verdict for thread in threads.values()}
