"""The solvers behind `Knapsack`."""
