"""The `attacks` workflow."""
