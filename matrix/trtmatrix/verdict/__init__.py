"""A verdict, and the one copy of each rule about verdicts: passed a stage, same failure, and what changed."""
