"""Running a target on an engine, to make traces."""
