"""What is served and who may call it, as each worker knows it without asking the database."""
