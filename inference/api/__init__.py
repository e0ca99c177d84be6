"""The HTTP APIs: DRF views, and the lean WSGI handler that calls them."""
