"""Time and memory of a whole run as generations grow, with the default methods and a server that answers at once.

Usage: python benchmarks/million.py [GENERATIONS...]
By default 100,000 and 1,000,000. A question takes 12 of them. 1,000 questions have labels, so that the fit stays the
same size. The server shares the machine's cores.
"""

import sys
import tempfile
from math import ceil

from doubler import Doubler, running, write_questions
from measuring import fetch, run_project

if __name__ == "__main__":
    for wanted in map(int, sys.argv[1:] or (100_000, 1_000_000)):
        with running(Doubler()) as server, tempfile.TemporaryDirectory() as folder:
            taken = run_project(
                folder, models=server.model(), datasets=write_questions(folder, ceil(wanted / 12), 1000)
            )
            made = fetch(folder, "SELECT count(*) FROM generations WHERE status = 'ok'").item()
        print(f"{made:,} generations: {taken}; {1000 * taken.seconds / made:.2f} ms each", flush=True)
