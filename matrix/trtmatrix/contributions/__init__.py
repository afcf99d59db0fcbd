"""Results from other people's GPUs: their records, their file, and what is removed before they are published."""
