"""The parts of the `cilo` command."""
