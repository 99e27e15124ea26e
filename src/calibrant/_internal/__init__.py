"""Small helpers that every layer uses. Nothing here is public."""
