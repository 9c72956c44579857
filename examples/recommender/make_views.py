"""Add a day of made-up viewing to data/: each day brings 300 new users, and each user keeps to one of 20 genres."""

from pathlib import Path

import numpy as np

folder = Path("data")
folder.mkdir(exist_ok=True)
day = len(list(folder.glob("*.csv")))
random = np.random.default_rng(day)
users = random.integers(300 * day, 300 * (day + 1), size=6000)
films = 10**12 + users % 20 * 10 + random.integers(10, size=len(users))
rows = "".join(f"user-{user},{film},1\n" for user, film in zip(users, films, strict=True))
(folder / f"day-{day}.csv").write_text(f"user,film,watched\n{rows}")
