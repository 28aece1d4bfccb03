from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import twice
from twice.hooks import recording_in


def refund(subject):
    with twice.effect("refund", subject):
        pass


def recorded(folder):
    return "".join(path.read_text() for path in folder.glob("*.jsonl"))


def test_the_apps_own_recording_goes_on_as_it_was_set_up(tmp_path):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    twice.instrument(tmp_path / "app", tracer_provider=provider)
    with recording_in(tmp_path / "test"):
        refund("return-1")
    refund("return-2")
    assert [s.attributes["twice.effect.subject"] for s in exporter.get_finished_spans()] == [
        "return-2"
    ]
    assert "return-2" in recorded(tmp_path / "app")
    assert "return-2" not in recorded(tmp_path / "test")


def test_an_app_that_was_not_recording_is_left_so(tmp_path):
    with recording_in(tmp_path):
        refund("return-1")
    refund("return-2")
    assert "return-1" in recorded(tmp_path)
    assert "return-2" not in recorded(tmp_path)
