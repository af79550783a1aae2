"""The page of ``crispflow label``, and its local server. Only `serving.label` is public."""
