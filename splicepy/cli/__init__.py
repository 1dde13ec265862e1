"""The `splicepy` command. `main` is the way in; each subcommand has a module."""
