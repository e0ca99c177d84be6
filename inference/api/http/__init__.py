"""What all the HTTP APIs share."""
