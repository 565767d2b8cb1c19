"""Time as a side channel. Nothing here needs a power model."""
