"""For people who write cases: templates, recording of failures, JSON Schemas and the pytest plugin."""
