"""The `kyber` workflow."""
