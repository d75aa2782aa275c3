# Meet each day's demand for power from coal, gas, imports and wind, before their prices are known.
# `python experiments/example_data.py` writes the table. Give it with --data.path dispatch.csv.
model:
  oracle:
    class_path: from_file
    init_args:
      path: dispatch.lp
      # The prices of these are predicted. Coal and wind keep their costs from the file.
      predicted: [gas_*, imports_*]
data:
  features: [cold, gas_index, wind_abroad]
  costs: price_*
  keys: day
  given:
    # Each column sets the right-hand side of the constraint with its name.
    demand_*: demand_*
    # These set the upper bounds of wind_night, wind_day and wind_peak.
    wind_*.upper: wind_mw_*
  split: ordered
