"""The confidence methods, each of which gives every answer a score.

A method plans its model calls, an engine runs them, and the method reads its scores from the replies. `method.py`
defines these parts, and `registry.py` lists the methods.
"""
