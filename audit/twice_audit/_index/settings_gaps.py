"""Settings that found nothing to apply to. A misspelt name must not pass for a clean result."""

import sqlite3
from collections.abc import Iterator

from twice_audit._index.lookup import RequestLookup, ThreadLookup
from twice_audit._settings import Settings
from twice_audit._settings_errors import nearest
from twice_audit.model.base import Gap


def idle_settings(db: sqlite3.Connection, settings: Settings) -> Iterator[Gap]:
    if (field := settings.state.subject) and not ThreadLookup(db).has_subjects:
        yield Gap(
            "state-subject",
            f"No thread's state holds text or a whole number at `{field}`, so no record can be "
            "traced to its thread by that.",
            "Correct `subject` under [state] in twice.toml.",
        )
    kinds, policed = RequestLookup(db).kinds, {policy.kind.lower() for policy in settings.approval}
    for kind in sorted(policed - kinds.keys()):
        # Runs may rightly have no effect of a kind, so only a near miss is worth a word.
        if like := nearest(kind, kinds.keys() - policed):
            yield Gap(
                f"approval-kind:{kind}",
                f"No effect is of the kind `{kind}`, so its [[approval]] policy checked nothing.",
                f"If `{like}` was meant, correct `kind` in twice.toml.",
            )
