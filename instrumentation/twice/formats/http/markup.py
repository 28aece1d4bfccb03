"""An XML body as the fields that the same request would have in JSON."""

from collections import Counter
from collections.abc import Iterator
from xml.etree.ElementTree import Element, ParseError, TreeBuilder, XMLParser

from twice.formats.otlp import name_prefix

# The field that names what a SOAP or XML-RPC call asks for.
OPERATION = "xml.operation"
TRUTHS = {"true": True, "false": False}
# SOAP's headers that sign or number one try.
_OF_ONE_TRY = ("Security", "MessageID", "RelatesTo")


class _WithoutEntities(TreeBuilder):
    def doctype(self, *_: object) -> None:
        """A few entities can stand for gigabytes."""
        raise ParseError


def xml_fields(body: bytes) -> list[tuple[str, object]] | None:
    if not body[:256].removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"<"):
        return None
    try:
        parser = XMLParser(target=_WithoutEntities())
        parser.feed(body.lstrip())
        return list(_of_document(parser.close()))
    except (ParseError, LookupError, ValueError, RecursionError):
        return None


def _of_document(root: Element) -> Iterator[tuple[str, object]]:
    name = _local(root.tag)
    if name == "Envelope" and len(calls := root.findall("{*}Body/*")) == 1:
        for header in root.findall("{*}Header/*"):
            if _local(header.tag) not in _OF_ONE_TRY:
                yield from _of_element(f"Header.{_local(header.tag)}", header)
        root, operation = calls[0], _local(calls[0].tag)
    elif name == "methodCall":
        operation = root.findtext("methodName", "").strip()
    else:
        operation = name if name.endswith("Request") and name != "Request" else ""
    if operation:
        yield OPERATION, operation
    yield from _of_element("" if operation else name, root)


def _of_element(name: str, element: Element) -> Iterator[tuple[str, object]]:
    start = name_prefix(name)
    texts = (element.text, *(child.tail for child in element))
    if (text := " ".join(filter(None, texts)).strip()) or not (len(element) or element.attrib):
        yield name, TRUTHS.get(text, text)
    for key, value in element.attrib.items():
        if "XMLSchema-instance}" not in key:
            yield start + _local(key), value
    total = Counter(_local(child.tag) for child in element)
    seen: Counter[str] = Counter()
    for child in element:
        tag = _local(child.tag)
        yield from _of_element(start + (f"{tag}.{seen[tag]}" if total[tag] > 1 else tag), child)
        seen[tag] += 1


def _local(tag: str) -> str:
    return tag.rpartition("}")[2]
