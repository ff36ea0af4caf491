"""What each operation means: checks on its input, the kernel it asks for, the result's shape."""
