"""Score a bundle and the live one on the same rows, give the verdict, and write the report."""
