"""Mixed traffic, with changes and kills, for a long time."""
