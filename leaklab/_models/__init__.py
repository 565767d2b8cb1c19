"""Leakage models, and the measurement chain."""
