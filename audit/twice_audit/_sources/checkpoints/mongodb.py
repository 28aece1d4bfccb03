"""The collections of `MongoDBSaver`. Only queries are sent."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, unquote

from msgspec import json

from twice_audit._sources.checkpoints import HOW_TO_TRUST, Trusted
from twice_audit._sources.checkpoints.rows import (
    INLINE_BYTES,
    Blob,
    CheckpointRow,
    Store,
    StoredThread,
    Unreadable,
    WriteRow,
    deferred,
)
from twice_audit._sources.checkpoints.values import decode
from twice_audit.model.errors import AuditError

try:
    from bson.errors import BSONError
    from pymongo import MongoClient
    from pymongo.collection import Collection
    from pymongo.errors import PyMongoError
except ImportError:
    raise AuditError(
        "Reading MongoDB needs Twice's `mongodb` extra. In Twice's folder: pip install '.[mongodb]'"
    ) from None

_Document = dict[str, Any]
# The saver's own arguments, which the URL may give as options, and their defaults.
_NAMES = {
    "db_name": "checkpointing_db",
    "checkpoint_collection_name": "checkpoints",
    "writes_collection_name": "checkpoint_writes",
}
_URL = re.compile(
    r"(?P<scheme>mongodb(?:\+srv)?)://(?:(?P<user>[^:@/]*)(?::(?P<password>[^@/]*))?@)?"
    r"(?P<hosts>(?:(?:[\w.%-]+|\[[\da-f:]+\])(?::\d+)?,?)+)(?:/(?P<path>[^@/?]*))?(?:\?(?P<query>.*))?",
    re.IGNORECASE,
)
# With these, the driver finds a token in the environment and sends it.
_OWN_IDENTITY = re.compile("MONGODB-(AWS|OIDC)", re.IGNORECASE)
_THREADS_AT_ONCE = 50


class MongoStore(Store):
    def __init__(self, location: str) -> None:
        url = _URL.fullmatch(location.strip())
        options = (url["query"] or "").split("&") if url else []
        # An unescaped @ or / in a password moves the rest of it into parts that are shown.
        if not url or any("@" in option.partition("=")[0] for option in options):
            raise AuditError(
                "The MongoDB address cannot be parsed. Write it as"
                " mongodb://USER:PASSWORD@HOST:PORT/DATABASE, with the password percent-encoded."
            )
        if not isinstance(location, Trusted) and _OWN_IDENTITY.search(unquote(url["query"] or "")):
            raise AuditError(
                "The case's settings would log in to MongoDB with this machine's own credentials."
                f" To allow that, {HOW_TO_TRUST}."
            )
        given = dict(parse_qsl(url["query"] or ""))
        names = _NAMES | {name: given[name] for name in _NAMES if name in given}
        # An app's own URL may name `admin`, as the place to log in.
        if (named := unquote(url["path"] or "")) not in ("", "admin"):
            names["db_name"] = given.get("db_name", named)
        self._secrets = [url["password"], unquote(url["password"] or ""), *given.values()]
        scheme, user = url["scheme"].lower(), f"{url['user']}@" if url["user"] else ""
        server = f"{scheme}://{user}{url['hosts']}"
        self.location = f"{server}/{names['db_name']}"
        rest = "&".join(each for each in options if each and each.partition("=")[0] not in _NAMES)
        login = location.strip()[url.end("scheme") : url.end("hosts")]
        timeout = (
            "" if "serverselectiontimeoutms" in rest.lower() else "serverSelectionTimeoutMS=10000"
        )
        query = "&".join(filter(None, (timeout, rest)))
        # A warning about an option would quote its value.
        with self._explained(), warnings.catch_warnings(action="ignore"):
            self._client: MongoClient[_Document] = MongoClient(
                f"{scheme}{login}/{url['path'] or ''}?{query}", appname="twice"
            )
        try:
            self._checkpoints, self._writes = self._find(names)
        except AuditError:
            self.close()
            raise

    def close(self) -> None:
        self._client.close()

    def threads(self) -> Iterator[str]:
        ids = {"$group": {"_id": "$thread_id"}}
        both = {"$unionWith": {"coll": self._writes.name, "pipeline": [ids]}}
        texts = {"$group": {"_id": {"$toString": "$_id"}}}
        stages: list[_Document] = [ids, both, texts, {"$sort": {"_id": 1}}]
        with self._explained():
            found = self._checkpoints.aggregate(stages, allowDiskUse=True)
            yield from (each["_id"] for each in found if each["_id"] is not None)

    def versions(self, threads: Sequence[str]) -> list[bytes]:
        """The server digests each whole document, so none has to be sent."""
        digest = {"$toDecimal": {"$toHashedIndexKey": "$$ROOT"}}
        total = {"$group": {"_id": "$thread_id", "sum": {"$sum": digest}}}
        found: defaultdict[str, bytes] = defaultdict(bytes)
        with self._explained():
            for collection in (self._checkpoints, self._writes):
                for each in collection.aggregate([_of(threads), total]):
                    found[str(each["_id"])] += each["sum"].bid
        return [found[thread] for thread in threads]

    def read_many(self, threads: Sequence[str]) -> Iterator[StoredThread]:
        for start in range(0, len(threads), _THREADS_AT_ONCE):
            batch = threads[start : start + _THREADS_AT_ONCE]
            checkpoints: dict[str, list[CheckpointRow]] = {thread: [] for thread in batch}
            writes: dict[str, list[WriteRow]] = {thread: [] for thread in batch}
            # Checkpoints first: writes that are ahead of them are taken as work in flight.
            for row, body in self._rows(self._checkpoints, batch, "checkpoint"):
                namespace, id_, parent = _texts(
                    row, "checkpoint_ns", "checkpoint_id", "parent_checkpoint_id"
                )
                saved = CheckpointRow(namespace, id_, parent or None, body, _metadata(row))
                checkpoints[str(row["thread_id"])].append(saved)
            for row, value in self._rows(self._writes, batch, "value"):
                namespace, id_, task, path, channel = _texts(
                    row, "checkpoint_ns", "checkpoint_id", "task_id", "task_path", "channel"
                )
                index = row["idx"] if isinstance(row.get("idx"), int) else 0
                write = WriteRow(namespace, id_, task, path, int(index), channel, value)
                writes[str(row["thread_id"])].append(write)
            for thread in batch:
                checkpoints[thread].sort(key=lambda row: row.id)
                _put_questions_first(writes[thread])
                yield StoredThread(thread, checkpoints[thread], writes[thread])

    def _rows(
        self, collection: Collection[_Document], threads: Sequence[str], column: str
    ) -> Iterator[tuple[_Document, Blob]]:
        """In the order in which they were first saved. A large value stays until it is needed."""
        is_bytes = {"$eq": [{"$type": f"${column}"}, "binData"]}
        size = {"$cond": [is_bytes, {"$binarySize": f"${column}"}, 0]}
        small = {"$cond": [{"$gt": ["$size", INLINE_BYTES]}, None, f"${column}"]}
        stages = [_of(threads), {"$set": {"size": size}}, {"$set": {column: small}}]
        with self._explained():
            rows = sorted(collection.aggregate(stages), key=lambda row: str(row["_id"]))
        for row in rows:
            (type_,) = _texts(row, "type")
            if row["size"] > INLINE_BYTES:
                fetch = partial(self._value, collection, row["_id"], column)
                yield row, Blob(type_, deferred(row["size"], fetch))
            else:
                yield row, Blob(type_, _bytes(row.get(column)) or b"")

    def _value(self, collection: Collection[_Document], id_: object, column: str) -> bytes | None:
        with self._explained():
            return _bytes((collection.find_one({"_id": {"$eq": id_}}, [column]) or {}).get(column))

    def _find(self, names: dict[str, str]) -> tuple[Collection[_Document], Collection[_Document]]:
        checkpoints, writes = names["checkpoint_collection_name"], names["writes_collection_name"]
        with self._explained():
            database = self._client[names["db_name"]]
            held = database.list_collection_names(authorizedCollections=True)
            # `AsyncMongoDBSaver` had collections of its own.
            for suffix in ("", "_aio"):
                if checkpoints + suffix in held and writes + suffix in held:
                    return database[checkpoints + suffix], database[writes + suffix]
        raise AuditError(
            f"{self.location} has no `{checkpoints}` and `{writes}` collections that this user may"
            " read. Add the saver's names to the URL, such as ?db_name=checkpointing_db."
        )

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (PyMongoError, BSONError, ValueError, OSError) as error:
            reason = re.split(
                r"\n|, full error|, Timeout:| to execute command| \(configured", str(error)
            )[0]
            for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
                reason = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", reason)
            raise AuditError(
                f"{self.location} cannot be read: {reason.rstrip('.')}. Check the address, and"
                " that the user has the `read` role on that database."
            ) from None


def _of(threads: Sequence[str]) -> _Document:
    """Older savers kept an id that was given as a number as one."""
    numbers = [int(id) for id in threads if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", id)]
    return {"$match": {"thread_id": {"$in": [*threads, *numbers]}}}


def _put_questions_first(writes: list[WriteRow]) -> None:
    """A new answer keeps the first one's place, so later questions would seem to reuse it."""
    asked = {row.task: place for place, row in enumerate(writes) if row.channel == "__interrupt__"}
    finished = {row.task for row in writes if row.index >= 0}
    places = {id(row): place for place, row in enumerate(writes)}
    writes.sort(
        key=lambda row: row.task not in finished or places[id(row)] > asked.get(row.task, -1)
    )


def _texts(row: _Document, *names: str) -> list[str]:
    return [str(row.get(name) or "") for name in names]


def _bytes(value: object) -> bytes | None:
    return bytes(value) if isinstance(value, bytes) else None


def _metadata(row: _Document) -> Blob:
    """Each of its values is serialised alone: with its type, or by older savers as JSON."""
    found: dict[str, Any] = {}
    metadata = row.get("metadata")
    with suppress(Unreadable, TypeError, LookupError):
        for name in ("source", "step"):
            value = metadata[name]  # type: ignore[index]
            found[name] = decode(Blob(*value) if isinstance(value, list) else Blob("json", value))
        deltas = metadata.get("counters_since_delta_snapshot")  # type: ignore[union-attr]
        if isinstance(deltas, dict):
            found["counters_since_delta_snapshot"] = dict.fromkeys(deltas)
        return Blob("json", json.encode(found))
    # An encrypted saver encrypts these too.
    return Blob(str(row.get("type")), b"")
