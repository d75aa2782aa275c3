"""Graphs, and the solvers behind `ShortestPath`."""
