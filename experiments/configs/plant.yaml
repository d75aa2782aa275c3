# A power plant chooses a day ahead in which hours to run. Its model is linear, but the margin is not.
# `python experiments/example_data.py` writes the made-up table. Give it with --data.path plant.csv.
model:
  predictor:
    class_path: SharedLinear
    init_args: {bias: true}
  oracle:
    class_path: Box
    init_args: {lower: 0, upper: 1, maximize: true}
data:
  time: time
  costs: margin
  features: load
unit: EUR
seeds: 1
