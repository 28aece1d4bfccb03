"""A thread that is read and joined by its shape gives what the full pass and the full join give.

SEEDS=500 runs more of them.
"""

import os
from collections import Counter
from contextlib import suppress
from random import Random
from uuid import UUID

import pytest
from langchain_core.messages import ToolMessage
from langgraph.errors import InvalidUpdateError
from langgraph.func import task
from langgraph.graph import END, START
from langgraph.types import Command, Overwrite, Send, interrupt
from msgspec import Raw, msgpack
from msgspec.structs import asdict, replace

from tests.audit.engine.contents import contents
from tests.audit.history.graphs import Desk, State, builder, chain, fails, says, state_with, writes
from twice.formats.profiles import load_profiles
from twice_audit._engine import pipeline, workers
from twice_audit._history import history as reading
from twice_audit._history.channels import NULL_TASK
from twice_audit._history.history import read_histories, read_in_full
from twice_audit._index.rows import Rows
from twice_audit._runs import thread as joining
from twice_audit._runs.span_tree import SpanTree
from twice_audit._runs.thread import join_in_full, join_thread
from twice_audit._settings import StateSettings
from twice_audit._sources.checkpoints import open_store, sqlite, sqlite_columns
from twice_audit._sources.checkpoints.packed import write_packed
from twice_audit._sources.checkpoints.rows import Blob
from twice_audit.cases import find_case

THREADS = int(os.environ.get("SEEDS", "40"))
FAILURE = {"type": "tool", "content": "Error: declined", "tool_call_id": "1"}
VALUES = [
    None,
    7,
    "yes",
    [],
    ["a"],
    ["a", "a"],
    ["a", "b"],
    ["b", "a", "c"],
    [FAILURE],
    {"n": [1, 1]},
]
ENCODED = [*map(msgpack.encode, VALUES), msgpack.encode(msgpack.Ext(7, b"\x91\xa1a"))]


@task
def look_up(item):
    return item


def send_three(_):
    return [Send("each", item) for item in range(3)]


def subgraph(rng, name):
    node = rng.choice([writes(risk=2), lambda _: {"risk": len(interrupt("inner"))}, fails(1)])
    if rng.random() < 0.5:
        return chain(state_with(risk=int), inner=node).compile()
    return chain(first=says(name), inner=node).compile(checkpointer=rng.choice([None, True]))


def random_node(rng, name):
    return rng.choice(
        [
            *[says(name)] * 5,
            says(name, "password=hunter2"),
            says("same"),
            lambda _: None,
            writes(risk=1),
            writes(total=1, events=[{"by": name}]),
            writes(messages=[ToolMessage("Error: declined", tool_call_id=name)]),
            writes(events=Overwrite([name])),
            lambda state: {"data": [*state.get("data", []), name]},
            lambda state: {"events": [*state.get("events", []), name]},
            lambda _: {"events": [interrupt("one")]},
            lambda _: {"events": [interrupt("one"), interrupt("two")]},
            fails(1, says(name)),
            lambda _: {"total": sum(each.result() for each in map(look_up, range(2)))},
            *[subgraph(rng, name)] * 3,
            fails(2, lambda _: {"events": [interrupt("one")]}),
        ]
    )


def random_graph(rng):
    names = [*"abcd"[: rng.randint(1, 4)]]
    graph = builder(State, {name: random_node(rng, name) for name in names})
    for source, target in zip([START, *names], names, strict=False):
        graph.add_edge(source, target)
    if rng.random() < 0.2:
        graph.add_edge(START, names[-1])
    if rng.random() < 0.25:
        graph.add_node("each", lambda item: {"events": [f"item {item}"]})
        graph.add_conditional_edges(names[0], send_three)
    if len(names) > 1 and rng.random() < 0.2:
        graph.add_node("last", says("last"), defer=rng.random() < 0.5).add_edge(names[:2], "last")
    laps = iter([rng.choice(names)] * rng.choice([0, 0, 1, 2]))
    return graph.add_conditional_edges(names[-1], lambda _: next(laps, END)), names


def record(desk, seeds):
    for seed in seeds:
        rng, config = Random(seed), {"configurable": {"thread_id": str(seed)}}
        graph, names = random_graph(rng)
        later = [None, Command(resume="yes"), Command(resume="yes"), {"risk": 0}, "edit"]
        first = rng.choice([{"risk": 0}, {"events": []}, {"events": ["given"]}])
        with desk.graph(graph, interrupt_before=rng.sample(names, rng.random() < 0.15)) as compiled:
            for given in (first, *rng.choices(later, k=rng.randint(0, 3))):
                with suppress(ConnectionError, InvalidUpdateError, RuntimeError):
                    if given == "edit":
                        compiled.update_state(config, {"events": ["edited"]})
                    else:
                        compiled.invoke(given, config, durability="sync")
    with open_store(desk.location) as store:
        return list(store.read_many(list(store.threads())))


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return record(Desk(tmp_path_factory.mktemp("shapes") / "app.sqlite"), range(THREADS))


def with_other_ids(stored, rng):
    ids = {row.task: str(UUID(int=rng.getrandbits(128))) for row in stored.writes if row.path}
    return with_tasks_renamed(stored, ids)


def with_a_telling_id(stored, rng):
    """That of a `Command`, of a copy, or of another task."""
    tasks = [row.task for row in stored.writes]
    telling = [NULL_TASK, f"ffffffff{rng.choice(tasks)[8:]}", rng.choice(tasks)]
    return with_tasks_renamed(stored, {rng.choice(tasks): rng.choice(telling)})


def with_another_name(stored, rng):
    """One that differs only in its hexadecimal digits."""
    chosen, name = rng.choice(stored.writes), rng.choice(["channel", "path"])
    other = getattr(chosen, name).translate(str.maketrans("abe01", "bac10"))
    rows = [replace(row, **{name: other}) if row is chosen else row for row in stored.writes]
    return replace(stored, writes=rows)


def with_ids_out_of_order(stored, rng):
    one, other = (row.id for row in rng.choices(stored.checkpoints, k=2))
    swap = {one: other, other: one}
    rows = (
        replace(row, id=swap.get(row.id, row.id), parent=swap.get(row.parent, row.parent))
        for row in stored.checkpoints
    )
    return replace(
        stored,
        checkpoints=sorted(rows, key=lambda row: row.id),
        writes=[replace(w, checkpoint=swap.get(w.checkpoint, w.checkpoint)) for w in stored.writes],
    )


def with_answers_first(stored, _):
    return replace(stored, writes=sorted(stored.writes, key=lambda row: row.task != NULL_TASK))


def all_at_one_time(stored, _):
    bodies = [msgpack.decode(row.body.content, type=dict[str, Raw]) for row in stored.checkpoints]
    rows = [
        replace(row, body=Blob("msgpack", msgpack.encode(body | {"ts": bodies[0]["ts"]})))
        for row, body in zip(stored.checkpoints, bodies, strict=True)
    ]
    return replace(stored, checkpoints=rows)


def with_tasks_renamed(stored, ids):
    def moved(namespace):
        parts = (part.partition(":") for part in namespace.split("|"))
        return "|".join(node + colon + ids.get(id, id) for node, colon, id in parts)

    return replace(
        stored,
        thread="another",
        checkpoints=[replace(row, namespace=moved(row.namespace)) for row in stored.checkpoints],
        writes=[
            replace(row, namespace=moved(row.namespace), task=ids.get(row.task, row.task))
            for row in stored.writes
        ],
        blobs={(moved(space), *rest): blob for (space, *rest), blob in stored.blobs.items()},
    )


def with_another_write(stored, rng):
    chosen, value = rng.choice(stored.writes), Blob("msgpack", rng.choice([*ENCODED, b"\xc1"]))
    rows = [replace(row, value=value) if row is chosen else row for row in stored.writes]
    return replace(stored, writes=rows)


def with_another_value(stored, rng):
    if stored.blobs:
        value = Blob("msgpack", rng.choice([*ENCODED, b"\x92"]))
        return replace(stored, blobs=stored.blobs | {rng.choice(list(stored.blobs)): value})
    chosen = rng.choice(stored.checkpoints)
    body = msgpack.decode(chosen.body.content, type=dict[str, Raw])
    values = msgpack.decode(body["channel_values"], type=dict[str, Raw])
    values |= {name: Raw(rng.choice(ENCODED)) for name in rng.sample(list(values), bool(values))}
    changed = replace(
        chosen, body=Blob("msgpack", msgpack.encode(body | {"channel_values": values}))
    )
    rows = [changed if row is chosen else row for row in stored.checkpoints]
    return replace(stored, checkpoints=rows)


def in_another_order(stored, rng):
    rows = [*stored.writes]
    rows.insert(rng.randrange(len(rows)), rows.pop(rng.randrange(len(rows))))
    return replace(stored, writes=rows)


def short_of_a_row(stored, rng):
    table = rng.choice(["writes", "checkpoints"])
    lost = rng.choice(rows := getattr(stored, table))
    return replace(stored, **{table: [row for row in rows if row is not lost]})


def look_alikes(threads, *more_changes):
    """Each thread, and then some that may be taken for it. Each is met twice, and then its twin."""
    rng = Random(0)
    changes = [*[with_another_write, with_another_value] * 3, in_another_order, short_of_a_row]
    for stored in threads:
        for each in (stored, *(change(stored, rng) for change in (*changes, *more_changes))):
            yield from (each, each, with_other_ids(each, rng))


def counted(monkeypatch, module, name):
    calls, function = Counter(), getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given: calls.update([name]) or function(*given))
    return calls


def check_histories(threads, trail, monkeypatch):
    in_full, settings = counted(monkeypatch, reading, "read_in_full"), StateSettings(trail)
    alike = list(look_alikes(threads))
    for stored in alike:
        assert asdict(read_histories([stored], settings)[0].made()) == asdict(
            read_in_full(stored, settings)
        )
    assert len(alike) / 10 < in_full.total() < len(alike) * 3 / 4


@pytest.mark.parametrize("trail", [None, "events", "data", "messages"])
def test_a_history_by_shape_is_the_full_one(recorded, trail, monkeypatch):
    check_histories(recorded, trail, monkeypatch)


def test_so_it_is_in_postgres(postgres, monkeypatch):
    threads = record(Desk(postgres.reader, postgres.owner), range(THREADS // 5))
    check_histories(threads, None, monkeypatch)


def test_a_run_by_shape_is_the_full_one(recorded, monkeypatch):
    in_full, profiles = counted(monkeypatch, joining, "join_in_full"), load_profiles({}, {})
    histories = [r.made() for r in read_histories(list(look_alikes(recorded)), StateSettings())]
    for history in histories:
        given = SpanTree([]), history, (), profiles
        assert join_thread(*given) == join_in_full(*given)
    assert in_full.total() < len(histories) / 2


def test_an_audit_by_patterns_and_shapes_is_the_full_one(recorded, tmp_path, monkeypatch):
    changes = [with_a_telling_id, with_another_name, with_ids_out_of_order]
    changes += with_answers_first, all_at_one_time
    # A pattern, a shape and a run are each learnt from a few threads.
    threads = [each for t in recorded for each in (*[t] * 3, *look_alikes([t], *changes))]
    database = tmp_path / "all.sqlite"
    write_packed(database, (replace(t, thread=f"{n:06}") for n, t in enumerate(threads)))
    case = find_case(None, checkpoints=[str(database)])
    monkeypatch.setattr(workers.Workers, "fork", lambda _: None)
    monkeypatch.setattr(workers.Workers, "start_if_large", lambda *_: None)
    decoded = counted(monkeypatch, sqlite_columns, "_decoded")
    plain = counted(monkeypatch, Rows, "add_plain_run")
    pipeline.refresh(case, tmp_path / "quick")
    assert decoded.total() < len(threads) / 2
    assert plain.total() > len(threads) / 10

    monkeypatch.setattr(sqlite, "by_column", lambda *_: None)
    monkeypatch.setattr(reading, "_opened", lambda _: None)
    quick = contents(tmp_path / "quick")
    monkeypatch.setattr(joining, "run_by_shape", lambda *_: None)
    pipeline.refresh(case, tmp_path / "full")
    assert quick == contents(tmp_path / "full")


def test_a_known_shape_with_a_subgraph_a_gate_and_a_send_is_not_read_in_full(tmp_path, monkeypatch):
    inner = chain(state_with(risk=int), check=writes(risk=2)).compile()
    graph = chain(intake=says("in"), checks=inner, gate=lambda _: {"events": [interrupt("ok?")]})
    graph.add_node("each", lambda item: {"events": [f"item {item}"]})
    graph.add_conditional_edges("gate", lambda _: [Send("each", 1)])
    desks = [Desk(tmp_path / f"{number}.sqlite") for number in range(2)]
    for number, desk in enumerate(desks):
        desk.run(graph, {"risk": number}, Command(resume=f"yes {number}"))
    assert desks[0].history() == desks[0].history()
    in_full = counted(monkeypatch, reading, "read_in_full")
    assert [entry.text for entry in desks[1].history().trail] == ["in", "yes 1", "item 1"]
    assert not in_full
