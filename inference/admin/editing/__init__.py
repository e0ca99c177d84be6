"""What every form and action shares: each acts once, and only on the state that it showed."""
