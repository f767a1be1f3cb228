"""What the commands that run a user's agent or scorers share."""
