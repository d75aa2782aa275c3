"""The benchmarks behind docs/benchmarks.md, and the example configs with their tables."""
