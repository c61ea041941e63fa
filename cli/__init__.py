"""The `tvdeploy` command. Each subcommand parses its options, calls a function and prints."""
