"""Studies of how good the decisions are."""
