"""The maps, pictures and words of an endoscopic resection specimen."""
