"""Every figure of docs/benchmarks.md. Each benchmark has a process of its own, and wants a quiet machine."""

import subprocess
import sys

for name in ("ops", "building", "serving", "training", "importing", "pipeline"):
    print(f"\n## {name}", flush=True)
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
