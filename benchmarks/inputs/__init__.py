"""`make bench-inputs`: texts, photos and table rows, from the request's bytes to the reply's."""
