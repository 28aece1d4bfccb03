"""Providers' own logs, read into records."""

from twice_audit._sources.provider_logs.plain import read_provider_log

__all__ = ["read_provider_log"]
