"""Stands for a library that cannot be forked once it is imported."""

import threading

threading.Thread(target=threading.Event().wait, daemon=True).start()
