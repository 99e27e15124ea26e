"""The readers of other tools' logs. Each declares a `Log`, whose parser turns a file into entries."""
