"""Learning from a bag of tile features for each case."""
