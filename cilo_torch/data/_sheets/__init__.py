"""From a file or a data frame to named columns of cells."""
