"""From slides and images to files of tile features."""
