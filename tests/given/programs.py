"""Linear and integer programs with right-hand sides and bounds of their own."""

BUILDERS = {}
