"""The routes and bodies through which tasks are called."""
