"""What a result holds, and how results are kept on disk."""
