"""`calibrant serve`: champions behind HTTP."""
