"""Case files and the catalogue of targets, exporters and run profiles: their keys, and how they are found and read."""
