"""The workflow of `hunt`: runs random graphs, and turns each new failure into a case."""
