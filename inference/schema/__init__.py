"""What a model takes and gives, and the options that it runs with. These are plain values."""
