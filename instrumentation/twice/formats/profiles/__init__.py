"""Provider profiles and settled routes: the built-in data, with `twice.toml` laid over it."""

import functools
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from twice.formats.inference.choice import Chosen, Units
from twice.formats.profiles.profile import Profile
from twice.formats.profiles.routes import Route, precision

T = TypeVar("T")
# A method, a host and a path.
Place = tuple[str, str, str]

# These add to the built-in list, and come before it. Any other key replaces the built-in value.
_ADDED_TO = ("hosts", "reads", "effects")
_DEFAULTS = Profile()


class _Fields(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A person's word on which fields of a destination are its references and its amount."""

    route: Route
    references: tuple[str, ...] | None = None
    amount: str | None = None
    units: Units | None = None
    currency: str | None = None


class _Routes(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    reads: tuple[Route, ...] = ()
    effects: tuple[Route, ...] = ()
    fields: tuple[_Fields, ...] = ()


class Profiles:
    def __init__(self, providers: Mapping[str, Profile], routes: _Routes) -> None:
        self._providers = providers
        self._routes = routes

    def key_window(self, provider: str | None, place: Place | None, kind: str = "") -> float | None:
        """For how many seconds the provider is sure to remember a key, if that is known.

        With no request seen on the wire, the `kind` of the effect stands for its route.
        """
        profile = self.named(provider)
        own = (
            write.key_window
            for write in profile.effects
            if write.key_window and (write.route.match(*place) if place else write.kind == kind)
        )
        return next(own, profile.key_window)

    def has_keys(self, provider: str | None) -> bool:
        return self.named(provider).keys

    def settled_role(self, method: str, host: str, path: str) -> Literal["read", "effect"] | None:
        """What `[routes]` says of a request. The more precise line wins, and then `effects`."""
        if not (self._routes.reads or self._routes.effects):
            return None
        read = precision(self._routes.reads, method, host, path)
        effect = precision(self._routes.effects, method, host, path)
        return "read" if read > effect else "effect" if effect >= 0 else None

    def chosen_fields(self, place: Place) -> Chosen | None:
        """What `[[routes.fields]]` says of a destination. The most precise wins, then the last."""
        tables = [table for table in reversed(self._routes.fields) if table.route.match(*place)]
        if not tables:
            return None
        table = max(tables, key=lambda table: precision([table.route], *place))
        return Chosen(table.references, table.amount, table.units, table.currency)

    def named(self, provider: str | None) -> Profile:
        """A provider's profile, or the defaults for one that has none."""
        return self._providers.get((provider or "").strip().lower(), _DEFAULTS)

    def recognise(self, host: str, headers: Mapping[str, str]) -> str | None:
        """The provider that a request goes to: by its host, or else by its SDK's headers."""
        profiles = self._providers.items()
        by_host = next((name for name, profile in profiles if profile.serves(host)), None)
        return by_host or next((name for name, profile in profiles if profile.signs(headers)), None)


def load_profiles(providers: Mapping[str, Any], routes: Mapping[str, Any]) -> Profiles:
    """Raises ValueError, naming the key, if either table of `twice.toml` is wrong."""
    built_in = _built_in()
    profiles = {}
    for written, table in _checked(providers, dict[str, Any], "providers").items():
        name = written.strip().lower()
        _checked(table, Profile, f"providers.{written}")
        base = built_in.get(name, {})
        if "key_window" in table:
            base = {**base, "effects": [{**w, "key_window": None} for w in base.get("effects", ())]}
        lists = {key: [*table.get(key, ()), *base.get(key, ())] for key in _ADDED_TO}
        profiles[name] = _checked({**base, **table, **lists}, Profile, f"providers.{written}")
    for name in built_in:
        profiles.setdefault(name, _built_in_profile(name))
    return Profiles(profiles, _checked(routes, _Routes, "routes"))


def profiles_of_case(folder: Path) -> Profiles:
    """Raises OSError, ValueError or RecursionError if the case has a `twice.toml` of no use."""
    try:
        settings = tomllib.loads((folder / "twice.toml").read_text("utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        settings = {}
    for name in settings.keys() - {"providers", "routes"}:
        if name.lower().rstrip("s") in ("provider", "route"):
            raise ValueError(f"[{name}] should be [{name.lower().rstrip('s')}s]")
    return load_profiles(settings.get("providers", {}), settings.get("routes", {}))


@functools.cache
def _built_in() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("providers.toml").read_text("utf-8"))


@functools.cache
def _built_in_profile(name: str) -> Profile:
    return _checked(_built_in()[name], Profile, name)


def _checked(table: object, shape: type[T], key: str) -> T:
    try:
        return msgspec.convert(table, shape, dec_hook=lambda kind, value: kind.parse(value))
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        raise ValueError(
            f"{key}{place.rstrip('`')}: {problem}. docs/capture.md lists the keys and their values"
        ) from error
