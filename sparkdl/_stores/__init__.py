"""The file systems under a `Folder`. docs/storage.md says what holds on each."""
