"""`opship.Project`, which the commands call too, and the results that it returns."""
