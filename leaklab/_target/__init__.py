"""From a manifest to firmware that is ready to run."""
