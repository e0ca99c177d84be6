"""The tasks of a text model that has a head: classes, entities and reranking."""
