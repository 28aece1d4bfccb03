"""Secrets, hidden by their look or by the name that they are kept under."""

import re
from functools import lru_cache

from twice_audit._sources.checkpoints.values import HIDDEN

# A bare `key` is left alone: idempotency keys are what an audit is about.
_NAME = (
    r"(?:pass(?:word|wd|phrase)|secret|credentials?|authorization|cookie|cvv|cvc"
    r"|(?:api|access|secret|private|signing|encryption|subscription)[ _-]?key|token)"
)
_SECRET_NAME = re.compile(rf"(?:{_NAME}|(?:^|[_-])pwd)$", re.IGNORECASE)
_LOOKS = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]*(?:-----END [A-Z ]{0,20}-----)?"
    r"|\b(?:sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|gsk_"
    r"|lsv2_|tvly-|AIza|ya29\.)[\w*.-]{6,}[\w*]"
    r"|\bhf_[A-Za-z0-9]{30,}|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"
)
# Each has one group: the label that stays in front of what is hidden.
_LABELLED = (
    re.compile(r"(://[^\s:/@]{0,128}:)[^\s/]{1,256}(?=@)"),
    re.compile(r"(\b(?:Bearer|Basic) )(?=[A-Za-z]{0,64}[\d_.=+/-]\S|[A-Za-z]{20})[\w.~+/=-]{8,}"),
    re.compile(
        rf"""({_NAME}(?: provided)?\\?["']?\s?[:=]\s?\\?["']?)"""
        r"""(?:(?<=")[^"\\\n]+|(?<=')[^'\\\n]+|(?!Bearer |Basic )[^\s"'\\,;&)}\]]+)""",
        re.IGNORECASE,
    ),
)
# Every match above holds one of these. Looking for them first spares most text the slow patterns.
_HINT = re.compile(
    r"pass|secret|credential|authorization|cookie|cv[vc]|key|token|bearer|basic|://"
    r"|sk[-_]|rk_|whsec|gh[pousr]_|git|glpat|xox|lsv2|tvly|aiza|ya29|hf_|a[ks]ia|eyj"
)


def mask(text: str) -> str:
    if not _HINT.search(text.lower()):
        return text
    text = _LOOKS.sub(HIDDEN, text)
    for pattern in _LABELLED:
        text = pattern.sub(lambda match: match[1] + HIDDEN, text)
    return text


def is_secret_name(name: str) -> bool:
    return _ends_as_secret(name[-40:])


@lru_cache(maxsize=4096)
def _ends_as_secret(ending: str) -> bool:
    return _SECRET_NAME.search(ending) is not None
