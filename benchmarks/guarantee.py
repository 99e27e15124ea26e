"""How often a certified threshold breaks its promise, in simulations where the true error is known.

Usage: python benchmarks/guarantee.py
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.certifying import CHANCES_OF_ERROR, FITS, broken_promises, share_of_best_coverage

if __name__ == "__main__":
    for name, chance_of_error in CHANCES_OF_ERROR.items():
        print(f"{name}: the true error passed its target in {broken_promises(chance_of_error)} of {FITS} fits")
    print(f"An easy case reaches {share_of_best_coverage():.0%} of the best coverage.")
