"""Readers and writers. Readers raise `InputError` naming the file; writes are atomic."""
