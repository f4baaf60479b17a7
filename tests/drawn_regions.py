"""Annotation files for drawn slides."""

from pylorus.slides.geojson import Objects, write_geojson


def annotate(path, shapes):
    """`shapes` are by class, in level-0 pixels."""
    objects = Objects("annotation", list(shapes.values()), list(shapes))
    write_geojson(path, [objects], dict.fromkeys(shapes, "#000000"))
    return path
