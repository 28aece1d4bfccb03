"""Where the audit advises a setting or a flag, a page names the page that asks for it."""

import re

_SET_UP = "on the Set-up page."
_EXPORT = f"among the export's options, {_SET_UP}"
# By the setting or flag that a sentence names, what is said in its place.
_INSTEAD = {
    "[provider_log.columns]": f"Choose its columns {_SET_UP}",
    "`date_order`": f"Say which {_SET_UP}",
    "`decimal_mark`": f"Say which {_SET_UP}",
    "`time_zone`": f"Choose its time zone {_EXPORT}",
    "`succeeded`": f"Say what it means {_EXPORT}",
    "`complete_to`": f"Check it at the provider, or say what days the export covers {_SET_UP}",
    "[state]": f"Name the field of the app's state {_SET_UP}",
    "`gate`": f"If that is the step that asks, name it with the approval limit {_SET_UP}",
    "`kind`": f"Correct what the approval limit applies to {_SET_UP}",
    "[[approval]]": f"Set the approval limit {_SET_UP}",
    "[[routes.fields]]": "To price it, say its units and currency on the Destinations page.",
    "[routes]": "The Destinations page can mark it as a read or a write.",
    "--checkpoints": f"Add the app's checkpoint database {_SET_UP}",
    "--provider-log": f"Add the provider's export {_SET_UP}",
}
_IS_ADVICE = re.compile(r"\b(in|of) twice\.toml|--checkpoints|--provider-log")
_BETWEEN_SENTENCES = re.compile(r"((?<=[.;:]) )")
# Advice may end a bracket, which must still close.
_ENDING = re.compile(r"(?<=twice\.toml)\)[.:]?$")


def for_a_page(text: str) -> str:
    if not _IS_ADVICE.search(text):
        return text
    return "".join(map(_reworded, _BETWEEN_SENTENCES.split(text)))


def _reworded(sentence: str) -> str:
    if not _IS_ADVICE.search(sentence):
        return sentence
    instead = next((words for name, words in _INSTEAD.items() if name in sentence), None)
    if not instead:
        return sentence
    if sentence[0].islower():
        instead = instead[0].lower() + instead[1:]
    ending = _ENDING.search(sentence)
    return instead.removesuffix(".") + ending[0] if ending else instead
