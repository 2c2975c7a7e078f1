"""Scripts of the build. They are not installed."""
