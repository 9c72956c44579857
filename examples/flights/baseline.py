"""Print the AUC of scikit-learn's gradient boosting, on the split and the columns of the bundle that is named."""

import json
import sys
from pathlib import Path

import numpy as np
from pyarrow import compute, csv
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

split = json.loads(Path(sys.argv[1], "assets.extra/opship/manifest.json").read_text())["training"]["split"]
flights = csv.read_csv("data/flights.csv")
time, late = flights["time_hour"], flights["late"].to_numpy()
categories = [np.unique(flights[name], return_inverse=True)[1] for name in ("carrier", "origin", "dest")]
numbers = [flights[name] for name in ("distance", "sched_dep_time", "sched_arr_time", "dep_delay")]
x = np.column_stack([*categories, compute.day_of_week(time), compute.hour(time), *numbers])
held_out = time.cast("int64").to_numpy() >= split["cutoff"]

model = HistGradientBoostingClassifier(max_iter=500, categorical_features=[0, 1, 2, 3], random_state=0)
scores = model.fit(x[~held_out], late[~held_out]).predict_proba(x[held_out])[:, 1]
print(json.dumps({"rows": int(held_out.sum()), "auc": roc_auc_score(late[held_out], scores)}))
