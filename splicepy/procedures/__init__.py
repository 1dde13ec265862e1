"""Running stored functions and procedures."""
