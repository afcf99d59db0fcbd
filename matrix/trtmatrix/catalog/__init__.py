"""Cases, exporters, targets and profiles: what their files may say, and how they are found."""
