"""Fitting a model to measured traces."""
