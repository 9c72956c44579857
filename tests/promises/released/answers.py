"""Print what a bundle answers, and what a library's resource holds after the same rows.

Usage: answers.py BUNDLE LIBRARY ROWS_JSON
"""

import json
import sys

import tensorflow as tf

import opship
from opship.kernels import Resource

rows = tf.constant(json.loads(sys.argv[3]))
model = opship.load(sys.argv[1])
answers = model.signatures["serving_default"](features=rows)
peak = Resource(opship.load_library(sys.argv[2]), "peak")
peak.ops.observe_peak(peak.resource_handle, rows)
print(json.dumps({"scores": answers["scores"].numpy().tolist(), "peak": float(peak.export_state()["peak"])}))
