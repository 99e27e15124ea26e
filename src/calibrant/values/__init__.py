"""The one reader of values, which the judges, fields, agreement and grounding all use.

`reading.py` finds the values in a text, `value.py` compares two, and `texts.py` compares whole texts. Each comparison
gives one of three verdicts: True for the same, False for different, and None where deciding would take a guess.
"""
