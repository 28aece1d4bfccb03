"""Where the dashboard listens, and who may enter."""

import ipaddress
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from twice_audit.model.errors import AuditError

# Where Streamlit itself looks.
_SECRETS = Path(".streamlit", "secrets.toml")
_LOGIN_KEYS = ("redirect_uri", "cookie_secret", "client_id", "client_secret", "server_metadata_url")


@dataclass(frozen=True)
class Access:
    host: str = "127.0.0.1"
    # The email addresses that may log in. With none, there is no login.
    allowed: tuple[str, ...] = ()
    no_login: bool = False

    def __post_init__(self) -> None:
        try:
            loopback = ipaddress.ip_address(self.host).is_loopback
        except ValueError:
            raise AuditError("--host takes an IP address, such as 127.0.0.1 or 0.0.0.0.") from None
        if self.allowed and self.no_login:
            raise AuditError("--allow needs a login, so it cannot go with --no-login.")
        if not (loopback or self.allowed or self.no_login):
            raise AuditError(
                f"On {self.host} other machines could read the evidence. Say who may log in with "
                "--allow EMAIL, or that anyone may enter with --no-login."
            )

    def host_names(self) -> list[str]:
        """The names that it answers to, so that a web page cannot reach it under its own."""
        if self.no_login:
            return ["*"]
        public = urlsplit(_login_settings()["redirect_uri"]).hostname if self.allowed else None
        return list(filter(None, (self.host, "localhost", public)))

    def refusal(self, claims: Mapping[str, Any]) -> str | None:
        """Why someone who has logged in may not enter."""
        if not (email := claims.get("email")):
            return "Your identity provider gave no email address, so you cannot be on the list."
        if str(email).lower() not in map(str.lower, self.allowed):
            return f"{email} is not on this dashboard's list."
        # Some providers never send this claim.
        if claims.get("email_verified", True) not in (True, "true"):
            return f"Your identity provider has not verified {email}. Verify it, and log in again."
        return None


def _login_settings() -> Mapping[str, str]:
    try:
        settings: Mapping[str, str] = tomllib.loads(_SECRETS.read_text("utf-8")).get("auth", {})
    except FileNotFoundError:
        settings = {}
    except (OSError, ValueError) as error:
        raise AuditError(f"{_SECRETS} cannot be read: {error}.") from error
    if missing := [key for key in _LOGIN_KEYS if key not in settings]:
        raise AuditError(
            f"--allow needs an OIDC provider: under [auth] in {_SECRETS}, set {', '.join(missing)}."
        )
    return settings
