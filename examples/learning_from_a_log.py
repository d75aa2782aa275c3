"""Choose carriers from past invoices alone. See docs/logs.md."""

import matplotlib.pyplot as plt
import torch

from cilo_torch import data, oracles, predictors, training

# 1. Make up 4,000 shipments, and what each of three carriers would have charged.
torch.manual_seed(0)
features = torch.rand(4000, 3) * torch.tensor([900.0, 400.0, 1.0])
distance, weight, urgency = features.T
courier = 15 + 0.05 * distance + 0.9 * weight
rail = 90 + 0.04 * distance + 0.05 * weight + 300 * urgency**3
truck = 40 + 0.25 * distance + 0.1 * weight + 20 * urgency
prices = torch.stack([courier, rail, truck], 1) * torch.empty(4000, 3).uniform_(0.9, 1.1)

# 2. Keep only what a business would have: the carrier that was booked, and its invoice.
habit = torch.where(distance > 450, 1, 2)
booked = torch.where(torch.rand(4000) < 0.7, habit, torch.randint(3, (4000,)))
invoices = prices[torch.arange(4000), booked]
log = data.Logged(features, booked, invoices)

# 3. Train on the log.
oracle = oracles.Simplex(3)
result = training.search(
    predictors.Linear(3, 3), oracle, train=log[:2400], val=log[2400:3200], test=log[3200:]
)

# 4. Draw the estimates beside the truth, which only made-up data can tell us.
assert result.log_report is not None
estimates = result.log_report.evaluations["test"]
figure, axes = plt.subplots(figsize=(7.5, 3.2), layout="constrained")
for name, model in result.predictors.items():
    estimate, low, high = (estimates[name][key] for key in ("cost", "low", "high"))
    truth = (prices[3200:] * oracle(model(features[3200:]))).sum(1).mean()
    margins = [[estimate - low], [high - estimate]]
    bar = axes.errorbar(estimate, name, xerr=margins, fmt="o", color="C0", capsize=4)
    cross = axes.scatter(truth, name, marker="x", color="C1", zorder=3)
paid = axes.axvline(invoices[3200:].mean().item(), color="grey", linestyle="--")
labels = ["Estimate, with its 95% interval", "Truth", "What was paid"]
axes.legend([bar, cross, paid], labels, loc="center")
axes.set(xlabel="Mean cost of a test shipment")
figure.savefig("learning-from-a-log.png")
