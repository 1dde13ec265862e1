"""Schema changes. `statements` is the way in."""
