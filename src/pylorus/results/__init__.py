"""The files beside a command's results, which later commands read."""
