"""GPUs that exist only at the edge: NVIDIA's two libraries, and a session that claims CUDA.

`Cards.create` describes them in a folder. Every Python process that is started with
`Cards.environment` then finds them, and all such processes share their memory and their time.
"""
