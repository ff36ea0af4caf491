"""The transforms: for each command, a frozen dataclass of options, and the plan that runs it."""
