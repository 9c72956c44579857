"""The serving image's Dockerfile, its requirements, and its entry: `python -m opship.images.serving`."""
