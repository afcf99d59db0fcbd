"""What each command does, as steps that return a typed result and print nothing."""
