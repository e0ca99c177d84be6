"""The list of versions, the upload form, and the pages of one version."""
