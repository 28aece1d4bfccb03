"""What each SQL client supplies, so that its transactions can be followed and drilled."""

from collections.abc import Sequence
from typing import Any, Literal

from twice._capture.sql import catalog
from twice._capture.sql.tokens import Dialect
from twice._capture.sql.writes import Server
from twice._faults import Fault

State = Literal["idle", "open", "failed", "closed"]


class Driver:
    dialect: Dialect = "postgresql"
    faults: tuple[Fault, ...] = ("refused", "response-lost", "killed")

    def state(self, connection: Any) -> State:
        raise NotImplementedError

    def server(self, connection: Any) -> Server:
        raise NotImplementedError

    def cut_off(self, connection: Any) -> Exception:
        """For the drill: drop what is not committed, and give the error that the app would get."""
        raise NotImplementedError

    def descriptor(self, connection: Any) -> int | None:
        """For the drill: that of its socket, if `ask` can use it."""
        return None

    def ask(self, connection: Any, sql: str) -> str:
        """For the drill: run it behind the app's back, blocking, and give its command tag."""
        raise NotImplementedError

    def columns(self, connection: Any, table: str) -> Sequence[str]:
        return catalog.columns_of(table)

    def is_scratch(self, connection: Any) -> bool:
        """Whether its database is in memory, and has never been written to."""
        return False

    def is_in_doubt(self, connection: Any, error: BaseException) -> bool:
        """Whether a commit that raised this may have taken effect."""
        is_cut_short = isinstance(error, OSError) or not isinstance(error, Exception)
        return is_cut_short or self.state(connection) == "closed"


def postgres_server(host: object, port: object) -> Server:
    if not host or str(host)[0] in "/@":
        return Server("postgresql")
    return Server(
        "postgresql", str(host).lower(), int(str(port)) if str(port).isdecimal() else None
    )
