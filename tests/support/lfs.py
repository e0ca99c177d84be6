"""What Git leaves in place of a large file where Git LFS is not installed."""

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize 8\n" % (b"0" * 64)
