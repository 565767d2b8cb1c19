"""The `crosscheck` workflow."""
