"""Objects from clicks, scribbles and boxes."""
