"""The approval limits, and the fields of the app's state."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import streamlit as st

from twice.formats.inference.figures import CODES
from twice_audit.model.base import Money
from twice_audit.model.errors import AuditError
from twice_audit.model.periods import ALWAYS
from twice_audit.model.wording import money
from twice_audit.set_up.settings import (
    Policy,
    StateSettings,
    remove_policy,
    save_limit,
    save_state,
)
from twice_dashboard.app.cases import OpenCase
from twice_dashboard.app.components import section, show_outcome
from twice_dashboard.app.markup import put, tag
from twice_dashboard.pages.set_up.status import saving

_LEAD = "The most that may be paid without a person's approval. Give one for each currency."
_EFFECTS_READ = 500


def show_limits(case: OpenCase, folder: Path, policies: Sequence[Policy]) -> None:
    section("Approval limit", _LEAD)
    state, used = st.session_state, _currencies(case)

    def save() -> str:
        if not (currency := state["limit-currency"] or next(iter(used), None)):
            raise AuditError("Choose the limit's currency.")
        save_limit(
            folder,
            state["limit-kind"],
            state["limit-above"],
            currency,
            split_hours=state["limit-hours"],
            gate=state["limit-gate"].strip() or None,
        )
        return "The limit is saved."

    def remove(policy: Policy) -> str:
        remove_policy(folder, policy)
        return "The limit is removed."

    with st.form("limit", enter_to_submit=False):
        above, currency, kind, hours, gate = st.columns(5, vertical_alignment="bottom")
        above.text_input("Limit", placeholder="100.00", key="limit-above")
        currency.selectbox(
            "Currency",
            sorted(CODES),
            None,
            placeholder=next(iter(used), "Choose"),
            key="limit-currency",
        )
        kind.text_input("Applies to each", "refund", key="limit-kind")
        hours.number_input("Hours for a split", 0, 100_000, 24, key="limit-hours")
        gate.text_input("Step that asks", placeholder="Twice finds it", key="limit-gate")
        st.form_submit_button(
            "Save the limit", type="primary", on_click=saving, args=(case, save, "limit")
        )
    show_outcome("limit")
    for place, policy in enumerate(policies):
        with st.container(border=True, horizontal=True, vertical_alignment="center", wrap=False):
            put(tag("p.limit", _in_words(policy)))
            on_click = partial(saving, case, partial(remove, policy), "limit")
            st.button("Remove", key=f"remove-limit-{place}", on_click=on_click)
    limited = {(policy.currency or "").upper() for policy in policies}
    if policies and "" not in limited and (rest := [code for code in used if code not in limited]):
        put(tag("p.toned.warn", f"The case also has payments in {', '.join(rest)}, with no limit."))


def show_state(case: OpenCase, folder: Path, saved: StateSettings) -> None:
    keys = [f"state-{name}-{folder.name}" for name in ("trail", "subject")]

    def save() -> str:
        save_state(folder, StateSettings(*(st.session_state[key].strip() or None for key in keys)))
        return "The fields of the state are saved."

    with st.expander("Fields of the app's state"), st.form("state", border=False):
        put(tag("p.quiet", "Needed only if a finding asks for one. The app's engineers know them."))
        trail, subject = st.columns(2)
        trail.text_input("The append-only trail", saved.trail or "", key=keys[0])
        subject.text_input("What a payment is for", saved.subject or "", key=keys[1])
        st.form_submit_button("Save the fields", on_click=saving, args=(case, save, "state"))
    show_outcome("state")


def _currencies(case: OpenCase) -> list[str]:
    """The commonest first."""
    with suppress(AuditError), case.read(ALWAYS) as index:
        paid = [amount for _, amount in islice(index.paid(), _EFFECTS_READ)]
        asked = [effect.money for effect in index.effects(_EFFECTS_READ) if effect.money]
        counts = Counter(each.currency for each in (*paid, *asked))
        return [code for code, _ in counts.most_common() if code in CODES]
    return []


def _in_words(policy: Policy) -> str:
    code = (policy.currency or "").upper()
    size = f" in {code}" * bool(code)
    if policy.above is not None:
        size = f" above {money(Money(policy.above, code))}"
    where = f" at {policy.gate}" if policy.gate else ""
    split = f" So do parts within {policy.split_hours:g} hours that add up to more."
    return f"Each {policy.kind}{size} needs an approval{where}.{split * bool(policy.above)}"
