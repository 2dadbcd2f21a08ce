"""Related tables: joining them to the rows of the main table, without reading labels."""
