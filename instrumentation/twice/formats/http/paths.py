"""A path as a template, which names the route and gives away no id and no secret."""

import re

ID = "{id}"

_WORD = r"(?:[a-z]{1,16}|[A-Z][a-z]{2,15})(?:[A-Z][a-z]{1,15}){0,3}"
_VERSION = r"[vV]\d{1,3}(?:\.\d{1,2})?(?:(?:alpha|beta)\d?)?|20\d\d-\d\d(?:-\d\d)?|oauth2|[23]fa"
_NAME = re.compile(rf"[_.$]?{_WORD}(?:[-_.]{_WORD}){{0,4}}|{_VERSION}|")
_UNSPEAKABLE = re.compile(r"[b-df-hj-np-tv-xz]{6}")
# What follows one of these is often a credential, however much it looks like a word.
_BEFORE_A_SECRET = re.compile(
    r"(.*[-_.])?((web)?hooks?|webhookb2|incomingwebhook|tokens?|(api)?keys?|secrets?)([-_.].*)?",
    re.IGNORECASE,
)
_WEBHOOK_HOST = re.compile(r"hook|^ntfy\.|^hc-ping\.")
_SLACK_WEBHOOK = re.compile(r"/services/T[^/]*/")


def template(host: str, path: str) -> str:
    secret = bool(_WEBHOOK_HOST.search(host) or _SLACK_WEBHOOK.match(path))
    segments = []
    for segment in path.split("/"):
        # Google's APIs put a verb after the resource: /models/NAME:predict
        resource, colon, verb = segment.partition(":")
        if secret and segment:
            segments.append(ID)
        elif colon and is_name(verb):
            segments.append(f"{resource if is_name(resource) else ID}:{verb}")
        else:
            segments.append(segment if is_name(segment) else ID)
        secret = secret or bool(is_name(segment) and _BEFORE_A_SECRET.fullmatch(segment))
    return "/".join(segments)


def is_name(text: str) -> bool:
    """Whether this reads like words that an API's designer chose."""
    return len(text) <= 48 and bool(_NAME.fullmatch(text)) and not _UNSPEAKABLE.search(text)
