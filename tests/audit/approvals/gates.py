"""A gate, a payment, and their audit under a policy."""

from langgraph.types import Command, interrupt

import twice

POLICY = '[[approval]]\nkind = "refund"\ngate = "gate"\nabove = 50\ncurrency = "USD"\n'
RULES = {"unapproved-effect", "differs-from-approval", "evidence-gap"}


def refund(subject="order-1", amount="120.00", currency="USD"):
    with twice.effect("refund", subject, key=subject, amount=amount, currency=currency):
        pass


def gate(state):
    interrupt({"amount": "120.00", "currency": "USD"})


def pay(state):
    refund()


def paying(*amount):
    def pay(state):
        refund("order-1", *amount)

    return pay


def run(bench, graph, *answers, **options):
    bench.invoke(graph, {"item": "order-1"}, **options)
    for answer in answers:
        bench.invoke(graph, Command(resume=answer), **options)


def audit(bench, more="", gate="gate", **options):
    bench.settings(POLICY.replace('"gate"\n', f'"{gate}"\n') + more)
    return bench.audit(**options)


def rules(bench, more="", **options):
    return audit(bench, more, **options).rules & RULES


def standings(bench, more="", **options):
    return [(c.subject, c.standing) for c in audit(bench, more, **options).report.run.clearances]
