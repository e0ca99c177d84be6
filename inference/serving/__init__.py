"""What each worker knows without asking the database, and the path that a request takes."""
