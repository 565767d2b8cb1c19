"""The `timing` workflow."""
