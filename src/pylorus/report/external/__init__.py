"""The parts of a report that set new cohorts beside the one that a model was developed on."""
