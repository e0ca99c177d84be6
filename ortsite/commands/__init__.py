"""The subcommands of `ortsite`. Each module has `run(arguments)`, called once Django is set up."""
