"""Reading a journal with nothing of Twice's, as another tool would."""

import json


def records(folder):
    """Every line's span, with its attributes as a dict."""
    found = []
    for file in sorted(folder.glob("*.jsonl")):
        for line in file.read_bytes().splitlines():
            (span,) = json.loads(line)["resourceSpans"][0]["scopeSpans"][0]["spans"]
            values = {a["key"]: next(iter(a["value"].values())) for a in span["attributes"]}
            found.append({**span, "attributes": values})
    return found


def ended(folder):
    return [record for record in records(folder) if "endTimeUnixNano" in record]
