"""The `pairing` workflow."""
