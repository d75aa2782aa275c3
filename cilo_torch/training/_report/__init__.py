"""A backtest's report."""
