"""Secrets, card numbers and mail addresses, hidden by their look or by what they are called."""

import re
from collections.abc import Callable
from functools import lru_cache

HIDDEN = "***"
# What takes the place of a text that is to be hidden.
Hide = Callable[[str], str]

# A bare `key` is left alone: idempotency keys are what an audit is about.
_NAME = (
    r"(?:pass(?:word|wd|phrase)|secret|credentials?|authorization|cookie|cvv|cvc|token|iban"
    r"|(?:api|access|account|secret|private|signing|encryption|subscription)[ _-]?key"
    r"|card[ _-]?number)"
)
_SECRET_NAME = re.compile(rf"(?:{_NAME}|(?:^|[_-])(?:pwd|ssn))$", re.IGNORECASE)
# Those that few texts need are left for `re` to compile on first use.
_LOOKS = (
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----[^-]*(?:-----END [A-Z ]{0,20}-----)?"
    r"|\b(?:sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|gsk_"
    r"|lsv2_|tvly-|AIza|ya29\.|SG\.|sq0[a-z]{3}-)[\w*.-]{6,}[\w*]"
    r"|\bhf_[A-Za-z0-9]{30,}|\b(?:AKIA|ASIA)[A-Z0-9]{16}\b"
    r"|(?<![\w-])eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"
    # What a masked pack has in a value's place, so that it reads as its case does.
    r"|\*\*\*[0-9a-f]{16}\*\*\*"
)
_ADDRESS = r"(?<![\w.+%-])[\w.+%-]+(?:@|%40)(?:[\w-]+\.){1,9}[^\W\d_]{2,24}(?![^\W_])"
# Each has one group: the label that stays in front of what is hidden.
_LABELLED = (
    r"(?i)([?&](?:amp;)?(?:key|apikey|appid|auth|code|sig|[\w-]{0,20}signature)=)[^\s&#\"'<>)]+",
    r"(hooks\.slack\.com/\w{1,20}/|/webhooks/\d{1,30}/|/bot\d{1,20}:)[\w/-]{16,}",
    r"""(?i)((?:api[ _-]?key|token) ["'`]?)(?=[a-z_.-]{0,64}\d)[\w.-]{16,}""",
    r"(://[^\s:/@]{0,128}:)[^\s/]{1,256}(?=@)",
    r"(\b(?:Bearer|Basic) )(?=[A-Za-z]{0,64}[\d_.=+/-]\S|[A-Za-z]{20})[\w.~+/=-]{8,}",
    rf"""(?i)({_NAME}(?: provided)?\\?["']?\s?[:=]\s?\\?["']?)"""
    r"""(?:(?<=")[^"\\\n]+|(?<=')[^'\\\n]+|(?!Bearer |Basic )[^\s"'\\,;&)}\]]+)""",
)
# Every match above holds one of these. Looking for them first spares most text the slow patterns.
# They are grouped by their first letter, which halves the time of a search.
_HINT = re.compile(
    r"a(?:uthorization|iza|[ks]ia)|b(?:earer|asic)|c(?:redential|ookie|v[vc]|ard)|eyj"
    r"|g(?:h[pousr]_|it|lpat)|h(?:f_|ooks)|iban|key|lsv2|pass|rk_|s(?:ecret|k[-_]|g\.|q0)"
    r"|t(?:oken|vly)|whsec|xox|ya29|://|%40|\*\*\*|[@?&]"
)
_DIGITS_HINT = re.compile(r"\d{4}[\d -]{9}")
_DIGITS = (
    r"(?<![^\W_])(?<!\d\.)"
    r"(?:\d{13,19}|(?:2[2-7]|[3-6]\d)\d\d([ -])(?:\d{6}\1\d{4,5}|\d{4}\1\d{4}\1\d{4}))"
    r"(?![^\W_]|\.\d|-[^\W_])"
)
# The schemes' prefixes, each with its usual lengths. Epoch times and most ids have neither.
_CARD = r"(?:4\d|5[1-5]|2[2-7]|35|6[0245])\d{14}|3[47]\d{13}|3[068]\d{12}|(?:4\d|62)\d{17}"
_CALLED = r"(?:[ _-]?(?:number|num|no))?[\W_]{0,6}$"
_CALLED_CARD = rf"(?i:(?:card|(?<![a-z])(?:pan|cc)){_CALLED})"
_CALLED_ID = (
    r"(?:(?<=[a-z])(?:I[dD]|Ref|Reference|Amount)|(?<![A-Za-z])(?i:id|ref|reference|psp|order"
    rf"|invoice|refund|payment|transaction|txn|ticket|tracking|amount|total))s?(?i:{_CALLED})"
    r"|(?:#|[^\W_][_-])$"
)


def mask(text: str, name: str = "", hide: Hide = lambda _: HIDDEN) -> str:
    """`name` is that of the field which holds the text."""
    if _HINT.search(text.lower()):
        text = re.sub(_LOOKS, lambda match: hide(match[0]), text)
        for pattern in _LABELLED:
            text = re.sub(pattern, lambda match: match[1] + hide(match[0][len(match[1]) :]), text)
        text = re.sub(_ADDRESS, lambda match: hide(match[0]), text)
    if not _DIGITS_HINT.search(text):
        return text
    return re.sub(
        _DIGITS, lambda match: hide(match[0]) if _is_card(match, name) else match[0], text
    )


def mask_credentials(text: str) -> str:
    """Those alone that are told by their look, a password's place in a URL, or their label."""
    text = re.sub(_LOOKS, HIDDEN, text)
    for pattern in _LABELLED[-3:]:
        text = re.sub(pattern, lambda match: match[1] + HIDDEN, text)
    return text


def is_address(text: object) -> bool:
    return isinstance(text, str) and re.fullmatch(_ADDRESS, text) is not None


def _is_card(match: re.Match[str], name: str) -> bool:
    """One long number in ten passes the check digit by chance, so what it is called comes first."""
    start = match.start()
    before = match.string[max(start - 40, 0) : start] or f"{name[-40:]} "
    if re.search(_CALLED_CARD, before):
        return True
    digits = re.sub("[ -]", "", match[0])
    if not re.fullmatch(_CARD, digits) or re.search(_CALLED_ID, before):
        return False
    luhn = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(sum(divmod(each, 10)) for each in luhn) % 10 == 0


def is_secret_name(name: str) -> bool:
    return _ends_as_secret(name[-40:])


@lru_cache(maxsize=4096)
def _ends_as_secret(ending: str) -> bool:
    return _SECRET_NAME.search(ending) is not None
