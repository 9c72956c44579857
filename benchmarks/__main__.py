"""Every figure of docs/benchmarks.md. Each benchmark has a process of its own, and wants a quiet machine."""

import subprocess
import sys

for name in ("ops", "builds", "serving", "serving --http-layers --model dense", "train", "tf1_import", "pipeline"):
    print(f"\n## {name}", flush=True)
    subprocess.run([sys.executable, "-m", *f"benchmarks.{name}".split()], check=True)
