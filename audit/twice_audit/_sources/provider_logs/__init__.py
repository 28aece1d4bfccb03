"""Providers' own logs, read into records."""

from twice_audit._sources.provider_logs.log import ProviderLog

__all__ = ["ProviderLog"]
