"""A drill's result in words, and as the checks that CI lists."""

from collections.abc import Iterator

from twice_audit.model.drill import FAULTS, Drill, DrilledEffect
from twice_audit.model.wording import counted, listed
from twice_report.junit import Check


def conditions(drill: Drill) -> Iterator[str]:
    """What its verdict holds under."""
    if drill.durability:
        yield f'It ran with durability="{drill.durability}"{", under the guard" * drill.guard}.'
    if drill.skipped:
        yield f"It left out {listed(drill.skipped)}."
    for fault in FAULTS:
        if untried := [_name(effect) for effect in drill.effects if fault in effect.untried]:
            yield f"It could not act out {fault} for {listed(dict.fromkeys(untried))}."
    if drill.fresh_ids:
        yield "The app remembers earlier trials, so each had fresh ids in its input."
    if drill.copied:
        yield f"The app remembers earlier trials, so each had a copy of {listed(drill.copied)}."
    if claims := sum(bool(trial.resolved) for trial in drill.trials):
        yield f"In {counted(claims, 'trial')}, a person had to settle or release a claim."


def drill_checks(drill: Drill) -> Iterator[Check]:
    """One for each effect and fault, and one for what the drill could not tell."""
    seen: dict[str, int] = {}
    for effect in drill.effects:
        name = " ".join(filter(None, (effect.node, _name(effect))))
        seen[name] = seen.get(name, 0) + 1
        group = name if seen[name] == 1 else f"{name} ({seen[name]})"
        place = effect.kind, effect.subject, effect.node, effect.code
        own = [f for f in drill.failures if (f.kind, f.subject, f.node, f.code) == place]
        for fault, times in effect.reached.items():
            problem = "duplicate" if times else "lost"
            found = (f for f in own if fault in f.faults and f.problem == problem and times != 1)
            if failure := next(found, None):
                details = failure.why, f"Fix: {failure.fix}", failure.code or "", failure.case
                yield Check(group, fault, "failure", failure.what, details)
            else:
                yield Check(group, fault)
        yield from (Check(group, fault, "skipped", "It was left out.") for fault in drill.skipped)
        for fault in effect.untried:
            yield Check(group, fault, "skipped", "The drill cannot act it out there.")
    if drill.doubts:
        yield Check("drill", "conclusive", "error", drill.doubts[0], drill.doubts)
    else:
        yield Check("drill", "conclusive", details=tuple(conditions(drill)))


def _name(effect: DrilledEffect) -> str:
    return " ".join(filter(None, (effect.kind, effect.subject)))
