"""Who holds how much memory, and who goes next."""
