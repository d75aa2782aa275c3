# Battery arbitrage: buy in the cheap half-hours of each day and sell in the expensive ones.
# The prices are those of energy.yaml. Give their file with --data.path.
model:
  predictor:
    class_path: SharedLinear
    init_args:
      bias: true
  oracle:
    class_path: from_file
    init_args:
      path: battery.lp
      # The price of these is predicted. The wear keeps its cost from the file.
      predicted: net_*
data:
  features: [ForecastWindProduction, SystemLoadEA, SMPEA]
  costs: SMPEP2
  group_by: [Year, Month, Day]
  item: PeriodOfDay
  drop_incomplete: true
  split: ordered
