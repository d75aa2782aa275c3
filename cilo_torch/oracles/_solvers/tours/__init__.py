"""The solvers behind `TravellingSalesman`."""
