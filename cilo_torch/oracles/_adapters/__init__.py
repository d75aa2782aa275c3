"""Oracles made from something else: a file, cvxpy, PyEPO, a function or another oracle."""
