# A battery on a day-ahead market with hourly prices, against the forecast that you already have.
# The columns are those of the market files in docs/benchmarks.md. Give one with --data.path.
model:
  oracle:
    class_path: from_file
    init_args:
      path: market.lp
      predicted: net_*
data:
  time: time
  period: day
  costs: price
  # Forecasts of load, and of wind or generation. They are published before the day.
  features: [load_forecast, "[gw]*_forecast"]
  baseline: published_forecast
