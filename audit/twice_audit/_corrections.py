"""Saving a person's word on a destination in `twice.toml`, with the rest left as it is."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import AoT, Comment, InlineTable

from twice.formats.inference.choice import Chosen
from twice.formats.inference.figures import currency_code
from twice.formats.profiles import Place, Profiles, load_profiles
from twice.formats.profiles.routes import Route
from twice_audit._case import Case
from twice_audit._reviews.deciding import MAX_NAME
from twice_audit._settings import FILE_NAME
from twice_audit._settings_file import by_hand, editing, settings_file
from twice_audit.model.destinations import Destination, SettledRole
from twice_audit.model.errors import AuditError

_LISTS: dict[SettledRole, str] = {"read": "reads", "effect": "effects"}
_DEEDS: dict[SettledRole | None, str] = {
    "read": "marked {} as a read.",
    "effect": "marked {} as a write.",
    None: "took the mark off {} again.",
}
# What a route cannot spell, or would take for something else.
_UNSPELLABLE = re.compile(r"\?|\{subject\}|\s+$")


def correct_role(
    case: Case, destination: Destination, role: SettledRole | None, *, by: str
) -> None:
    """None takes back an earlier word. A mark can hide findings, so its maker and time are kept."""
    if not (by := _plain(by)) or len(by) > MAX_NAME:
        raise AuditError(
            f"Give your name, in up to {MAX_NAME} characters. It is kept with the mark."
        )
    place = destination.usual.place
    line, path = _line(place), settings_file(case)
    deed = _DEEDS[role].format(_plain(line))
    with _editing(path, f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC: {by} {deed}") as settings:
        routes = settings.setdefault("routes", tomlkit.table())
        for each, name in _LISTS.items():
            lines = routes.get(name, [])
            own = [at for at, written in enumerate(lines) if _is_same(written, line)]
            for at in reversed(own) if each != role else ():
                del lines[at]
            if each == role and not own:
                routes.setdefault(name, tomlkit.array().multiline(not _is_inline(routes)))
                routes[name].append(line)
            elif own and not lines and "#" not in lines.as_string():
                del routes[name]
        if (found := _profiles(settings, path).settled_role(*place)) != role:
            raise AuditError(
                f"A line with a `*` under `{_LISTS[found or 'read']}` in {path} covers this "
                "destination too. Change that line, or choose the opposite role here."
            )


def marks_of(case: Case, destination: Destination) -> list[str]:
    """Who marked it and when, the latest first."""
    with suppress(AuditError, OSError, UnicodeError):
        deeds = tuple(
            deed.format(_plain(_line(destination.usual.place))) for deed in _DEEDS.values()
        )
        lines = settings_file(case).read_text("utf-8-sig").splitlines()
        return [line[2:] for line in lines if line.startswith("# ") and line.endswith(deeds)]
    return []


def _plain(text: str) -> str:
    return " ".join("".join(c if c.isprintable() else " " for c in text).split())


def correct_fields(case: Case, destination: Destination, chosen: Chosen) -> None:
    """What is None is left to inference."""
    if chosen.currency and chosen.currency not in destination.fields:
        if not (code := currency_code(chosen.currency.strip())):
            raise AuditError(
                f"“{chosen.currency}” is neither a currency's code, such as EUR, nor a field."
            )
        chosen = chosen._replace(currency=code)
    place = destination.usual.place
    line, path = _line(place), settings_file(case)
    with _editing(path) as settings:
        routes = settings.setdefault("routes", tomlkit.table())
        tables = routes.setdefault("fields", tomlkit.array() if _is_inline(routes) else AoT([]))
        own = [at for at, table in enumerate(tables) if _is_same(table["route"], line)]
        if not own:
            new = tomlkit.table() if isinstance(tables, AoT) else tomlkit.inline_table()
            new["route"] = line
            tables.append(new)
        at = own[-1] if own else len(tables) - 1
        table = tables[at]
        for key, value in chosen._asdict().items():
            written = list(value) if isinstance(value, tuple) else value
            if value is None:
                table.pop(key, None)
            elif table.get(key) != written:
                table[key] = written
        # A table with only a route still shields it from a wider one, and holds its comments.
        is_shield = sum(bool(Route.parse(each["route"]).match(*place)) for each in tables) > 1
        has_comments = any(isinstance(item, Comment) for _, item in table.value.body)
        if chosen == Chosen() and not is_shield and not has_comments:
            del tables[at]
        if not tables:
            del routes["fields"]
        if (_profiles(settings, path).chosen_fields(place) or Chosen()) != chosen:
            raise AuditError(f"Another `[[routes.fields]]` in {path} overrules this. Change that.")


@contextmanager
def _editing(path: Path, note: str = "") -> Iterator[Any]:
    with editing(path, "routes", note=note) as settings:
        _profiles(settings, path)
        yield settings


def _line(place: Place) -> str:
    verb, host, path = place
    line = f"{re.sub(r'[^A-Za-z-]+', '*', verb)} {host}{_UNSPELLABLE.sub('*', path)}"
    with suppress(ValueError):
        if Route.parse(line).match(*place):
            return line
    raise AuditError(f"No route can spell this destination. Write one with a `*` in {FILE_NAME}.")


def _is_same(written: str, line: str) -> bool:
    one, other = (
        (route.method.lower(), route.host.lower(), route.path.lower().rstrip("/"))
        for route in map(Route.parse, (str(written), line))
    )
    return one == other


def _is_inline(table: object) -> bool:
    return isinstance(table, InlineTable)


def _profiles(settings: Any, path: Path) -> Profiles:
    """As the next reader of the file will find them."""
    try:
        written = tomllib.loads(tomlkit.dumps(settings))
    except ValueError as error:
        raise by_hand(path) from error
    try:
        return load_profiles(written.get("providers", {}), written.get("routes", {}))
    except ValueError as error:
        raise AuditError(f"{path}: {error}") from error
