"""The skimmer's shortcuts change nothing, whatever text the spans hold."""

import random

import pytest
from msgspec.structs import replace

import twice
from tests.bench import RETRY, chain
from twice_audit._sources import journal_skimmer
from twice_audit._sources.journal import JournalFile
from twice_audit._sources.journal_skimmer import JournalSkimmer

PIECES = [
    *(nested.decode() for nested, _ in journal_skimmer._FLATTENING),
    '],"endTimeUnixNano":"1"}',
    '","whole":true,"',
    *'"\\{}[],:\né',
    "plain",
]


@pytest.mark.parametrize("seed", range(5))
def test_it_gives_the_end_records_that_the_long_way_gives(bench, monkeypatch, seed):
    chance = random.Random(seed)

    def text():
        return "".join(chance.choices(PIECES, k=chance.randint(1, 3)))

    def pay(state):
        with twice.effect(text(), text(), key=text(), amount="1.50", currency="USD") as call:
            call.applied(text())
        bench.pay(f"order-{seed}")

    bench.provider.fail(f"order-{seed}", "503")
    for number in range(8):
        graph = chain(pay, retry_policy=RETRY)
        for name in {f"n{text()}".replace(":", "") for _ in range(number % 3)}:
            graph.add_node(name, lambda state: None).add_edge("pay", name)
        bench.invoke(graph, {}, text() if number % 2 else f"t{number}")
    (file,) = (bench.folder / "journal").iterdir()
    plain, skimmer = JournalFile(file, [], named=False), JournalSkimmer(file, [], named=False)
    expected = [span for span in plain if span.end]
    quick, ended = [], journal_skimmer._ended
    monkeypatch.setattr(journal_skimmer, "_ended", lambda *a: quick.append(ended(*a)) or quick[-1])
    assert [replace(span, whole=False) for span in skimmer if span.end] == expected
    assert skimmer.bookmark() == plain.bookmark()
    assert len(quick) >= 12
    assert all(quick)
