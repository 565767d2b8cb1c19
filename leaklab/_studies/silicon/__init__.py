"""The `silicon` workflow."""
