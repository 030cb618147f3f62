"""A model on plain photos: finding them and their boxes, and writing out the answers."""
