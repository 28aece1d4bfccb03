"""The watcher: it audits a case over and over, and tells its targets what is new."""
