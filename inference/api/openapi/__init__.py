"""The OpenAPI file, and the pages that show it."""
