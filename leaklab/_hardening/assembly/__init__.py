"""Thumb assembly as text: reading it, what it needs and changes, and writing it again."""
