"""The tile classifier: samples of tiles, the learner, the fitted classifier and its maps."""
