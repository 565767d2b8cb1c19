"""Files, schemas and users' functions: what every layer needs."""
