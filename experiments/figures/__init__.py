"""Scripts that draw a picture of the docs."""
