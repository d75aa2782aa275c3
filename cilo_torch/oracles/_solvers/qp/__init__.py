"""Convex quadratic programs, through existing solvers whose answers are checked."""
