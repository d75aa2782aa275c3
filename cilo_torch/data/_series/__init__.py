"""From the rows of a time series to periods, each with the same items."""
