"""From sparse matches to dense flow, along the edges."""
