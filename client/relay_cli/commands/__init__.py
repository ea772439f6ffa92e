"""The subcommands. Importing a module here adds its own to `relay_cli.app.app`."""
