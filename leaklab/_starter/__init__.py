"""`leaklab init`: a first manifest for an image."""
