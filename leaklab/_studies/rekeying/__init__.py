"""The `rekeying` workflow."""
