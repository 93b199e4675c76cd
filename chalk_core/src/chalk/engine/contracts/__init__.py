"""What each kind of plugin promises the core. Plugins import these names from `chalk.sdk`."""
