"""Opening a case and reading it."""

from twice_audit import _document as document
from twice_audit._case import DEFAULT_FOLDER, Case, case_in, find_case
from twice_audit._compare.fixes import STANDINGS, Group, Note, RuleChange, compare_rules
from twice_audit._compare.rule_counts import RuleCounts
from twice_audit._compare.sides import Choice, names, rule_counts_of
from twice_audit._compare.steps import Pair, Step
from twice_audit._compare.threads import Side, ThreadComparison, compare_threads
from twice_audit._history import messages
from twice_audit._history.channels import START, is_field
from twice_audit._history.readable import line
from twice_audit._history.state import ThreadState
from twice_audit._index.groups import finding_groups, findings_named, group_id, group_named, members
from twice_audit._index.reading import Index
from twice_audit._index.rows import pack
from twice_audit._index.search import (
    EffectView,
    FindingOrder,
    Listing,
    ThreadOrder,
    rules_of,
    search_effects,
    search_findings,
    search_threads,
)
from twice_audit._opening import index_path, open_index, refresh_or_rebuild
from twice_audit._reviews.facts import Matter, in_words, matters
from twice_audit._reviews.overlay import Reviews, read_reviews
from twice_audit._reviews.store import stamp
from twice_audit._rules import RULES, rules_with
from twice_audit._scope import Scope
from twice_audit._settings import FILE_NAME, ProviderLogSettings, Settings
from twice_audit._sources.checkpoints import StoredThread, open_store
from twice_audit._worker import refresh_in_child
from twice_audit.model.phrases import BECAUSE, name_of, priced, request_name, why_sent_again

__all__ = [
    "BECAUSE",
    "DEFAULT_FOLDER",
    "FILE_NAME",
    "RULES",
    "STANDINGS",
    "START",
    "Case",
    "Choice",
    "EffectView",
    "FindingOrder",
    "Group",
    "Index",
    "Listing",
    "Matter",
    "Note",
    "Pair",
    "ProviderLogSettings",
    "Reviews",
    "RuleChange",
    "RuleCounts",
    "Scope",
    "Settings",
    "Side",
    "Step",
    "StoredThread",
    "ThreadComparison",
    "ThreadOrder",
    "ThreadState",
    "case_in",
    "compare_rules",
    "compare_threads",
    "document",
    "find_case",
    "finding_groups",
    "findings_named",
    "group_id",
    "group_named",
    "in_words",
    "index_path",
    "is_field",
    "line",
    "matters",
    "members",
    "messages",
    "name_of",
    "names",
    "open_index",
    "open_store",
    "pack",
    "priced",
    "read_reviews",
    "refresh_in_child",
    "refresh_or_rebuild",
    "request_name",
    "rule_counts_of",
    "rules_of",
    "rules_with",
    "search_effects",
    "search_findings",
    "search_threads",
    "stamp",
    "why_sent_again",
]
