"""A quick sample of the proof. docs/proof.md has the long run."""

import pytest

import twice
from tests.bench import Bench
from tests.proof.driver import FlakyProvider, Operator
from tests.proof.graphs import Diary
from tests.proof.truth import check_graph

# With the seeds that once found a fault.
SEEDS = [*range(16), 20, 24, 56, 77, 93, 115, 121, 208, 490, 2783, 6195, 6817, 7705, 8920]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_audit_agrees_with_what_really_happened(tmp_path, seed):
    assert check_graph(seed, tmp_path)["executions"]


@pytest.mark.parametrize("seed", [0, 2, 3, 6, 14, 17])
def test_it_does_so_when_every_worker_has_a_wrong_clock(tmp_path, seed):
    assert check_graph(seed, tmp_path, skewed=True)["executions"]


@pytest.mark.parametrize("seed", range(12))
def test_instrumentation_changes_no_result_error_or_checkpoint(tmp_path, seed):
    def run(name, instrumented):
        (folder := tmp_path / name).mkdir()
        with FlakyProvider(seed, None) as provider:
            bench = Bench(folder, provider)
            bench.instrument() if instrumented else twice.uninstrument()
            operator = Operator(seed, bench, repeatable=True)
            operator.run()
        history = [
            (state.values, state.next, state.metadata, [(t.name, t.result) for t in state.tasks])
            for state in bench.history(operator.builder)
        ]
        return operator.results, history, provider.received

    assert run("with", True) == run("without", False)


def test_a_node_does_not_read_a_line_that_another_is_writing(tmp_path):
    diary = Diary(path := tmp_path / "diary.txt")
    with path.open("ab", buffering=0) as file:
        file.write(b'{"label": 1}\n{"lab')
        assert diary.entries() == [{"label": 1}]
        file.write(b'el": 2}\n')
    assert diary.entries() == [{"label": 1}, {"label": 2}]
