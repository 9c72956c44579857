"""Every figure of docs/benchmarks.md. Each benchmark has a process of its own, and wants a quiet machine."""

import subprocess
import sys

SERVING = ("serving", "serving dense --peer uvicorn --peer granian", "serving.fronts", "request_log")
TRAINING = ("train", "tables", "files", "embeddings", "large_table", "workers", "tuning")

for name in ("ops", "builds", *SERVING, *TRAINING, "batch", "monitoring", "tf1_import", "releases", "pipeline"):
    print(f"\n## {name}", flush=True)
    subprocess.run([sys.executable, "-m", *f"benchmarks.{name}".split()], check=True)
