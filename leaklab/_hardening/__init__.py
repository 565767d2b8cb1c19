"""Repairs leaks in assembly text, and checks the repair."""
