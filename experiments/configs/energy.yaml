# Load shifting: run in the 12 cheapest half-hours of each day, chosen from day-ahead forecasts.
# The prices are those of the Irish market, from the ICON Challenge 2014 (OpenML data set 1168).
# Give their file with --data.path.
model:
  predictor:
    class_path: SharedLinear
    init_args:
      bias: true
  oracle:
    class_path: TopK
    init_args:
      k: 12
      maximize: false
data:
  # The other columns are measured after the day, so using them would leak.
  features: [ForecastWindProduction, SystemLoadEA, SMPEA]
  costs: SMPEP2
  group_by: [Year, Month, Day]
  item: PeriodOfDay
  # A few days lack a value, or lose an hour to a clock change.
  drop_incomplete: true
  split: ordered
