"""Feeds exports to targets: proves each environment, runs and confirms cells, and stores what they show."""
