"""Runs a random graph under the guard, and holds it to the provider's own count."""

import json
import os
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from unittest.mock import patch
from uuid import uuid4

import twice
from tests.bench import Bench, die
from tests.proof.driver import Operator
from tests.proof.graphs import Boom, Maker
from tests.proof.guarded import clients
from tests.proof.guarded.provider import Provider, answer
from twice import hooks
from twice.formats.claims import Claims, ledger_of


class PayingMaker(Maker):
    """A node sends the same on every lap, in every task of a fan-out and in every turn."""

    def uneven_fan_in(self, builder, after):
        """Left out: its node's two runs have one label, and the guard takes them for two laps."""

    def sender(self):
        dice, diary, provider = self.random, self.diary, self.bench.provider
        client = dice.choice(list(clients.ASYNC if self.is_async else clients.SYNC))
        calls = dice.choice([0, 1, 1, 1, 2])
        values = {"charge": f"ch_{dice.choice(['7001', '7002', '7003'])}", "amount": 4200}
        has_key, is_declared, is_stamped = (dice.random() < 0.2 for _ in range(3))
        # Stripe refuses a known key with other content.
        is_stamped &= not has_key

        @contextmanager
        def calling(label, nth):
            stamp = {"metadata": {"trace_id": str(uuid4())}} if is_stamped else {}
            key = f"{label} #{nth}" if has_key else None
            try:
                with twice.effect("refund", values["charge"]) if is_declared else nullcontext():
                    yield provider, values | stamp, label, key
            except twice.OutcomeUnknown as error:
                is_safe = (has_key or client.startswith("stripe")) and not is_stamped
                diary.add(held=error.claim.key, of=label, nth=nth, was_safe=is_safe)
                raise

        def send(label):
            label, ids = f"{self.bench.arrival} {label}", []
            diary.add(wants=calls, of=label, client=client)
            for nth in range(calls):
                with calling(label, nth) as call:
                    ids.append(clients.SYNC[client](*call))
            diary.add(got=ids, of=label)

        async def asend(label):
            label, ids = f"{self.bench.arrival} {label}", []
            diary.add(wants=calls, of=label, client=client)
            for nth in range(calls):
                with calling(label, nth) as call:
                    ids.append(await clients.ASYNC[client](*call))
            diary.add(got=ids, of=label)

        return asend if self.is_async else send


class Killer(hooks.Injector):
    """Kills a worker when the provider has answered, and the guard has not heard."""

    def __init__(self, seed, diary):
        self.seed, self.diary, self.spared = seed, diary, os.getpid()

    def sending(self, span, faults):
        dice = random.Random(f"kill {self.seed} {len(self.diary.entries())}")
        return "killed" if os.getpid() != self.spared and dice.random() < 0.08 else None

    def struck(self, span, outcome, provider_id):
        die()


class GuardedOperator(Operator):
    maker = PayingMaker
    failures = (Boom, twice.OutcomeUnknown, *clients.FAILURES)

    def __init__(self, seed, bench):
        super().__init__(seed, bench)
        self.claims = Claims(ledger_of(bench.folder))
        self.counts = Counter()
        self.looked_at = 0

    def run(self):
        super().run()
        # The very same input after a turn has ended is a new turn. A kill may hide that end.
        if self.random.random() < 0.3 and self.last_ending == "finished":
            self.bench.arrival += 1
            self.turn(self.last_turn, lambda: None)

    def turn(self, number, when_parked):
        self.last_turn, self.may_restart = number, True
        self.counts["turns"] += 1
        super().turn(number, when_parked)

    def invoke(self, action, input, at=None):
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
        """As a person would, from what the provider says."""
        entries = self.diary.entries()
        held, self.looked_at = [e for e in entries[self.looked_at :] if "held" in e], len(entries)
        for entry in {entry["held"]: entry for entry in held}.values():
            self.bench.provider.wait_until_idle()
            ids = self.bench.provider.refunds[entry["of"]][entry["nth"] :]
            # The other worker may have had its answer since.
            with suppress(KeyError):
                if ids:
                    self.claims.settle(entry["held"], json.dumps(answer(ids[0])).encode(), ids[0])
                else:
                    self.claims.release(entry["held"])
                self.counts["claims decided by a person"] += 1


def check_guard(seed, folder, services=None, *, guard=True):
    """Counts of what it compared, and the kind and words of each fault."""
    with Provider(seed) as provider, patch.dict(os.environ, no_proxy="*"):
        bench = Bench(folder, provider)
        bench.arrival = 1
        twice.instrument(folder / "journal", guard=guard)
        operator = GuardedOperator(seed, bench)
        hooks.inject(Killer(seed, operator.diary))
        try:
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
            "refunds": sum(map(len, provider.refunds.values())),
            "by Stripe's SDK": sum(
                {e["of"]: e["wants"] for e in runs if "stripe" in e["client"]}.values()
            ),
            "re-runs of paying work": len(runs) - len(wanted),
            "kills": sum(entry.get("ending") == "killed" for entry in diary),
        }
    )
    return counts, list(dict.fromkeys(_faults(diary, wanted, provider.refunds)))


def _faults(diary, wanted, refunds):
    for label, ids in refunds.items():
        if len(ids) > wanted[label]:
            yield "duplicate", f"{label} meant {wanted[label]}, and the provider made {ids}"
    for entry in diary:
        label = entry.get("of")
        if "got" in entry and len(refunds[label]) < len(entry["got"]):
            yield "lost", f"{label} was told {entry['got']}, and the provider made {refunds[label]}"
        elif "got" in entry and len(set(entry["got"]) & set(refunds[label])) < len(entry["got"]):
            yield "wrong answer", f"{label} was told {entry['got']}, not {refunds[label]}"
        elif entry.get("was_safe"):
            yield "needless hold", f"{label} was held, though a key protected it"
