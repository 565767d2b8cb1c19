"""The `hardening` workflow."""
