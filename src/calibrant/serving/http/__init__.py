"""`calibrant serve` and `calibrant review`: champions and the review page behind HTTP."""
