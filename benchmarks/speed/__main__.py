import argparse
import os
import platform

from benchmarks.speed import measures
from benchmarks.speed.environments import PEERS

MEASURES = {
    "throughput": measures.throughput,
    "fresh": measures.fresh_ci,
    "async": measures.async_overhead,
    "start": measures.start_up,
    "stopping": measures.early_stopping,
    "growth": measures.growth,
    "gates": measures.many_gates,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks.speed")
parser.add_argument("--only", action="append", choices=list(MEASURES), help="may be repeated")
options = parser.parse_args()

print(f"Python {platform.python_version()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
print(f"Peers: {', '.join(PEERS.values())}")
rows = [row for name in options.only or MEASURES for row in MEASURES[name]()]
print("\n| Measure | Result | Target | Met |\n|---|---|---|---|")
for row in rows:
    met = "yes" if row.met else "NO"
    print(f"| {row.measure} | {row.ratio:.3f} | {row.target:.3f} | {met} |")
if not all(row.met for row in rows):
    raise SystemExit(1)
