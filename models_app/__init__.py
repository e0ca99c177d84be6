"""What is stored: the database records and the model files."""
