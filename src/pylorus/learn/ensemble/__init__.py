"""Predictors turn cases into evidence, estimators fit heads to it, and the heads are weighed."""
