"""`dal`: the DAL paper's divide and aggregate steps, on several signals and down to the row."""
