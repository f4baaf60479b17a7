"""A cheap network that reads all of a slide, and sends the encoder where a sample has not been."""
