"""The page on which a pipeline is made, and the drawing of its steps."""
