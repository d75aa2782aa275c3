"""What every oracle is and does: `Oracle`, `Problem`, `given` and descriptions."""
