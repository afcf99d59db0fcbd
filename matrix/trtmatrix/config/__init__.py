"""Case files and the catalogue of targets, exporters and profiles: their keys, and how they are found and read."""
