# Trips across a town, each with its own origin and destination. A row holds every road's travel time.
# `python experiments/example_data.py` writes the table. Give it with --data.path trips.csv.
model:
  oracle:
    class_path: from_edges
    init_args:
      path: roads.csv
      name: road
      tail: from
      head: to
      directed: false
data:
  features: [rush, rain, event]
  costs: minutes_*
  keys: trip
  given:
    source: from
    target: to
