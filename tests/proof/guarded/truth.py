"""Runs a random graph under the guard, and holds it to the provider's own count."""

import asyncio
import json
import os
import random
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from unittest.mock import patch

from langgraph.errors import InvalidUpdateError

import twice
from tests.bench import Bench, config, die
from tests.proof.driver import Operator
from tests.proof.graphs import Boom
from tests.proof.guarded import clients
from tests.proof.guarded.graphs import CALL, PayingMaker
from tests.proof.guarded.provider import Provider, answer
from twice import hooks
from twice._guard import tickets
from twice.formats import attributes as names
from twice.formats.claim_tables import Claims
from twice.formats.ledgers import ledger_of


class Killer(hooks.Injector):
    """Kills a worker when the provider has answered, and the guard has not heard."""

    def __init__(self, seed, diary):
        self.seed, self.diary, self.spared = seed, diary, os.getpid()

    def sending(self, span, faults):
        if not (claim := span.attributes.get(names.GUARD_CLAIM)):
            return None
        self.diary.add(claim=claim, call=CALL.get())
        dice = random.Random(f"kill {self.seed} {len(self.diary.entries())}")
        return "killed" if os.getpid() != self.spared and dice.random() < 0.08 else None

    def struck(self, span, outcome, provider_id):
        die()


class Rewound(Exception):
    """LangGraph took an edit for an earlier node's. Nobody can say what is meant from there on."""


class GuardedOperator(Operator):
    maker = PayingMaker
    failures = (Boom, twice.OutcomeUnknown, *clients.FAILURES)

    def __init__(self, seed, bench, ledger):
        super().__init__(seed, bench)
        self.claims = Claims(ledger)
        self.counts, self.faults = Counter(), []
        self.looked_at, self.is_edited = 0, False
        # The turns that have ended, and whether anything has given the guard cause for doubt.
        self.ended, self.is_in_doubt = set(), False

    def turns(self, when_parked):
        super().turns(when_parked)
        # The very same input after a turn has ended is a new turn. A kill may hide that end.
        if self.random.random() < 0.3 and self.last_ending == "finished":
            self.made.meaning += 1
            self.turn(self.last_turn, when_parked)

    def turn(self, number, when_parked):
        self.last_turn, self.may_restart = number, True
        self.is_in_doubt |= number in self.ended
        self.counts["turns"] += 1
        super().turn(number, self.edit)
        self.ended.add(number)

    def restart(self, turn, ending):
        """The same input may also be meant anew: at a gate, or where it has come before."""
        self.is_in_doubt |= ending == "interrupted"
        if ending != "interrupted" and not (turn in self.ended and self.random.random() < 0.5):
            return super().restart(turn, ending)
        self.made.meaning += 1
        self.may_replay = False
        self.counts["new turns with an unfinished one's input"] += 1
        found = self.latest_checkpoint()
        # If a kill has lost this input, a resume would take up the turn before it.
        while (ending := super().restart(turn, ending)) == "killed":
            if self.latest_checkpoint() != found:
                break
        return ending

    def latest_checkpoint(self):
        with self.bench.graph(self.builder) as graph:
            return graph.get_state(config()).config

    def edit(self):
        """Skips a lap of a node that loops to itself, or else changes nothing that matters."""
        with self.bench.graph(self.builder) as graph, suppress(InvalidUpdateError):
            state = graph.get_state(config())
            if len(state.tasks) != 1 or len(state.next) != 1 or state.next == ("__start__",):
                return
            (node,), chance = state.next, self.random.random()
            if node in self.made.own_loops and chance < 0.3:
                graph.update_state(config(), self.made.own_loops[node](state.values), node)
                # The laps of a replay would not be those of the edited run.
                self.may_replay = self.may_restart = False
            # Each one starts a waiting subgraph afresh, so with no limit a long one may never end.
            elif chance < 0.1 and self.counts["edits of the state"] < 12:
                graph.update_state(config(), {"turn": state.values["turn"]})
                if graph.get_state(config()).next != state.next:
                    self.counts["ended by an edit that rewound the graph"] += 1
                    raise Rewound
            else:
                return
        self.is_in_doubt = self.is_edited = True
        self.diary.add(edited=node, chance=chance)
        self.counts["edits of the state"] += 1

    def invoke(self, action, input, at=None):
        if self.is_edited:
            # The edit has dropped the question.
            input, self.is_edited = None, False
        if action == "replay":
            # Input for a thread that has once come to its end may rightly be a new turn.
            self.may_restart = False
        if action == "resume" and self.random.random() < 0.12:
            self.may_restart = False
            self.counts["resumes by two workers"] += 1
            invoke = super().invoke
            with ThreadPoolExecutor(2) as pool:
                workers = [pool.submit(invoke, action, input) for _ in range(2)]
            endings = {worker.result() for worker in workers}
            ending = next(
                e for e in ("killed", "failed", "interrupted", "finished") if e in endings
            )
        else:
            ending = super().invoke(action, input, at)
        self.decide_claims()
        self.last_ending = ending
        return ending

    def decide_claims(self):
        entries = self.diary.entries()
        held = {entry["held"]: entry for entry in entries[self.looked_at :] if "held" in entry}
        self.looked_at = len(entries)
        if not held:
            return
        self.bench.provider.wait_until_idle()
        calls = defaultdict(list)
        for entry in entries:
            calls[entry.get("claim")].append(entry.get("call"))
        for id, entry in held.items():
            # The other worker may have had its answer since.
            for claim in (each for each in self.claims.open() if each.id == id and each.held):
                self.decide(claim, calls[id], entry)

    def decide(self, claim, calls, held):
        """As a person would, from what the provider says and from what was meant."""
        made = next(filter(None, map(self.bench.provider.by_call.get, calls)), None)
        is_the_same = not calls or calls[0].rpartition("|")[0] == held["of"]
        is_settled = made and (claim.is_unanswered or is_the_same)
        self.diary.add(decided=claim.id, was=claim.state, why=claim.held.reason, made=made)
        if is_settled:
            self.claims.settle(claim.id, json.dumps(answer(made)).encode(), made)
        else:
            self.claims.release(claim.id)
        self.counts["claims decided by a person"] += 1
        if not self.is_in_doubt and (held["was_safe"] or claim.held.doubted):
            self.faults.append(("needless hold", f"{held['of']}: {claim.held.reason}"))


def check_guard(seed, folder, services=None, *, guard=True, ledger=None):
    """Counts of what it compared, and the kind and words of each fault."""
    if services and seed % 50 == 9:
        ledger = services.postgres_url
    with (
        Provider(seed) as provider,
        patch.dict(os.environ, no_proxy="*"),
        patch.multiple(tickets, _PATIENCE=0.002, _POLL=0.002),
    ):
        _import_all()
        bench = Bench(folder, provider)
        twice.instrument(folder / "journal", guard=guard, ledger=ledger)
        operator = GuardedOperator(seed, bench, ledger_of(folder, ledger))
        operator.claims.erase(["t"])
        hooks.inject(Killer(seed, operator.diary))
        try:
            with suppress(Rewound):
                operator.run()
        finally:
            hooks.inject(hooks.Injector())
            twice.uninstrument()
        provider.wait_until_idle()
    diary = operator.diary.entries()
    runs = [entry for entry in diary if entry.get("wants")]
    wanted = {entry["of"]: entry["wants"] for entry in runs}
    counts = operator.counts + Counter(
        {
            "graphs": 1,
            "with the ledger in PostgreSQL": bool(ledger),
            "refunds": sum(map(len, provider.refunds.values())),
            "re-runs of paying work": len(runs) - len(wanted),
            "kills": sum(entry.get("ending") == "killed" for entry in diary),
        }
    )
    for label, client in {entry["of"]: entry["client"] for entry in runs}.items():
        if (way := client.partition(" ")[0]) in ("stripe", "mail", "MCP"):
            counts[f"refunds by {way}"] += len(provider.refunds[label])
    faults = (*operator.faults, *_faults(diary, wanted, provider.refunds))
    return counts, list(dict.fromkeys(faults))


@cache
def _import_all():
    """Or else each forked worker would import what the clients leave until their first use."""
    with Provider(0) as provider:
        for send in (*clients.SYNC.values(), *clients.ASYNC.values()):
            with suppress(*clients.FAILURES):
                sent = send(provider, {"charge": "ch_1"}, f"{send}|", None)
                if asyncio.iscoroutine(sent):
                    asyncio.run(sent)


def _faults(diary, wanted, refunds):
    for label, ids in refunds.items():
        if len(ids) > wanted.get(label, 0):
            yield "duplicate", f"{label} meant {wanted[label]}, and the provider made {ids}"
    for entry in (entry for entry in diary if "got" in entry):
        label, got = entry["of"], entry["got"]
        if len(refunds[label]) < len(got):
            yield "lost", f"{label} was told {got}, and the provider made {refunds[label]}"
        elif len(set(got) & set(refunds[label])) < len(got):
            yield "wrong answer", f"{label} was told {got}, not {refunds[label]}"
