"""The workflows of `contribute` and `validate`."""
