"""The `calibration` workflow."""
