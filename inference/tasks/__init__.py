"""What a model can take besides tensors. `table` lists the tasks. They know nothing of Django."""
