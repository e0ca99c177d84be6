"""What a pipeline is, whether its steps fit together, and how values pass between them."""
