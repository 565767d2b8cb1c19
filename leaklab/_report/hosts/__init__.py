"""The gate's result in the formats that code hosts show on a pull request."""
