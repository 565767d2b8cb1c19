"""Choosing between constant time and a longer key with buckets."""
