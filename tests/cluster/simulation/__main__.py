"""Run a range of seeds, and print the failures and then what happened in the rest."""

import sys
import traceback
from collections import Counter

from tests.cluster.simulation.model import Violation
from tests.cluster.simulation.world import simulate

seeds = range(int(sys.argv[1]), int(sys.argv[2]))
seen, failed = Counter(), []
for seed in seeds:
    try:
        seen += simulate(seed)
    except (Exception, Violation) as error:
        failed.append(seed)
        if len(seeds) == 1:
            raise
        print(*traceback.format_exception_only(error), sep="", end="", flush=True)
print(", ".join(f"{kind}: {count}" for kind, count in sorted(seen.items())))
print(f"{len(seeds)} seeds, of which {len(failed)} failed")
sys.exit(bool(failed))
