"""Tables as CSV, Parquet and Arrow files.

pyarrow takes 40 MiB and a third of a second to import. `formats` and `selection` do without it,
and a server imports the other modules only when the first file comes.
"""

import os

# With the system's allocator, what a request has freed goes back as the rest of its memory does,
# and a limit on a process's memory means what it says.
os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
# jemalloc would still start a thread, and a fork server may have none.
os.environ.setdefault("JE_ARROW_MALLOC_CONF", "background_thread:false")
