# A log of shipments: which carrier was booked, and what that one booking cost.
# `python experiments/example_data.py` writes carriers.csv. Give it with --data.path.
model:
  oracle: Simplex
data:
  features: [distance_km, weight_kg, urgency]
  decisions: carrier
  paid: invoice
  keys: shipment
