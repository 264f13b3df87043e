"""The data files of written checks: what is kept of an array, and how it is built again."""
