"""The `paper` workflow."""
